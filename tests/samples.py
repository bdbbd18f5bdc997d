"""Made-up posts and tiny random models, shared by the tests."""

import csv
import json
import random
import string

import jax
import numpy as np
import tokenizers
import torch
import transformers

from pragmax.configs.loader import load_stages
from pragmax.flax_models.dropout import Dropout
from pragmax.input_pipeline.packing import Packer, one_slot
from pragmax.input_pipeline.text.normalize import normalize
from pragmax.train.config import TrainConfig
from pragmax.train.model_inputs import packed_inputs

MOODS = {
    "glad": (["lovely", "sunny", "great"], "😊", "#Blessed"),
    "cross": (["awful", "rude", "broken"], "😡", "#fedup"),
    "low": (["lonely", "grey", "empty"], "❤️", "#Café"),
}
FILLER = "the a bus day cat tea was is my our very so today again train garden rain and".split()  # noqa: SIM905
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def labelled_posts(count, seed=0):
    """Posts of 6 to 20 words, in which three words give the label away."""
    draw = random.Random(seed)
    posts = []
    for number in range(count):
        label = list(MOODS)[number % len(MOODS)]
        words = draw.choices(FILLER, k=draw.randint(3, 17)) + draw.choices(MOODS[label][0], k=3)
        draw.shuffle(words)
        posts.append((" ".join(words), label))
    return posts


def raw_posts(count, seed=0):
    draw = random.Random(seed)
    endings = ["{e}", "{e}{e}", "{h}", "#again {h}", "{e} today", "{h} today", "{h} {e}", ""]
    return [
        f"{text} {draw.choice(endings)}".format(e=MOODS[label][1], h=MOODS[label][2])
        for text, label in labelled_posts(count, seed)
    ]


def posts_with_moods(count, seed=0):
    """Rows of a text and its marks for each mood. Half of them have none, and some have two."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        moods = [[], ["glad"], [], ["cross", "low"], [], ["low"]][number % 6]
        words = draw.choices(FILLER, k=draw.randint(4, 9))
        words += [word for mood in moods for word in draw.choices(MOODS[mood][0], k=2)]
        draw.shuffle(words)
        rows.append((" ".join(words), *(int(mood in moods) for mood in MOODS)))
    return rows


def write_csv(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def tiny_tokenizer(model_type="roberta", vocab_size=360):
    """Byte-level BPE, with so few merges that every cue takes several tokens."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=SPECIALS,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text for text, _ in labelled_posts(200)], trainer)
    processors = tokenizers.processors
    tokenizer.post_processor = (
        processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        if "roberta" in model_type or model_type == "mpnet"
        else processors.BertProcessing(("</s>", 2), ("<s>", 0))
    )
    if model_type == "xlnet":
        tokenizer.post_processor = processors.TemplateProcessing(
            "$A </s> <s>:2", "$A </s> $B:1 </s>:1 <s>:2", [("<s>", 0), ("</s>", 2)]
        )
    return tokenizer


def save_tiny_model(
    folder, model_type="roberta", auto=transformers.AutoModelForMaskedLM, seed=0, **config
):
    """Saves a random PyTorch model, and returns it. No bias is left at zero, to hide a fault."""
    tokenizer = tiny_tokenizer(model_type)
    shape = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
        "max_position_embeddings": 82,
        "type_vocab_size": 1 if "roberta" in model_type else 2,
        "pad_token_id": 1,
    }
    if model_type == "xlnet":
        shape = {"vocab_size": shape["vocab_size"], "pad_token_id": 1}
        shape |= {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 48}
    if model_type == "distilbert":
        shape["hidden_dim"] = shape.pop("intermediate_size")
    if model_type == "modernbert":
        shape |= {"num_hidden_layers": 3, "local_attention": 8, "global_attn_every_n_layers": 2}
        shape |= {"bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
    torch.manual_seed(seed)
    model = auto.from_config(transformers.AutoConfig.for_model(model_type, **shape | config))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.eval()


def save_tiny_t5(folder, auto=transformers.T5ForConditionalGeneration, **config):
    """Saves a random T5 that knows the letters of English, and returns it."""
    words = [*FILLER, *MOODS, *(word for said, *_ in MOODS.values() for word in said)]
    pieces = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    pieces += [(f"▁{word}", -2.0) for word in dict.fromkeys(words)]
    pieces += [(letter, -8.0) for letter in "▁" + string.printable[:94].replace("<", "")]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=2))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.add_special_tokens(["<pad>", "</s>", "<unk>"])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", "$A </s> $B </s>", [("</s>", 1)]
    )
    shape = {"vocab_size": len(pieces), "d_model": 64, "d_kv": 12, "d_ff": 48, "num_heads": 3}
    shape |= {"num_layers": 1, "num_decoder_layers": 2, "feed_forward_proj": "gated-gelu"}
    torch.manual_seed(0)
    model = auto(transformers.T5Config(**shape | {"decoder_start_token_id": 0} | config))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.eval()


def train_config(**keys):
    return TrainConfig.from_settings(
        load_stages("downstream:table", {"data.path": "a", **keys})[""]
    )


def encode(tokenizer, texts, pairs=None, max_length=64):
    return tokenizer.encode([normalize(text) for text in texts], max_length, pairs)[0]


def pack_whole(posts, length=64):
    """All the posts in one unsharded batch."""
    packer = Packer.fitted(
        [posts], length=length, shards=1, max_predictions=one_slot, max_tokens=10**7, max_shapes=1
    )
    (batch,) = packer.pack(posts)
    return jax.tree.map(lambda shards: shards[0], batch)


def by_post(batch, values):
    """Unpacks an array with an entry for each position of the rows."""
    values = np.asarray(values).reshape(*batch.places.shape, *np.shape(values)[2:])
    return [values[batch.places == place] for place in range(batch.places.max() + 1)]


def outputs_by_post(model, posts, length=64):
    """The model's output at every token of every post, computed on packed rows."""
    batch = pack_whole(posts, length)
    run = jax.jit(type(model).__call__)
    outputs = run(
        model, packed_inputs(batch, batch.tokens), np.arange(batch.tokens.size), Dropout()
    )
    return by_post(batch, outputs.reshape(*batch.tokens.shape, -1))


def padded(posts, pad_id=1):
    """The posts as PyTorch takes them, a row each."""
    positions = np.arange(posts.lengths.max())
    real = positions < posts.lengths[:, None]
    tokens = posts.tokens[np.where(real, posts.starts[:, None] + positions, 0)]
    return {
        "input_ids": torch.tensor(np.where(real, tokens, pad_id)).long(),
        "attention_mask": torch.tensor(real).long(),
    }


def write_emotion(data):
    """Three of TweetEval's emotions, in its layout."""
    folder = data / "tweeteval/datasets/emotion"
    folder.mkdir(parents=True)
    for seed, (split, count) in enumerate({"train": 96, "val": 21, "test": 37}.items()):
        texts, moods = zip(*labelled_posts(count, seed), strict=True)
        numbers = [{"cross": "0", "glad": "1", "low": "3"}[mood] for mood in moods]
        if split == "val":  # some are wrong, so that growing confidence raises the dev loss
            numbers[:4] = numbers[1:5]
        (folder / f"{split}_text.txt").write_text("\n".join(texts) + "\n")
        (folder / f"{split}_labels.txt").write_text("\n".join(numbers) + "\n")
    return data


def write_pcl(data, paragraphs=240):
    """In the owners' layout. A mood gives away three kinds each, and paragraph 7 has no text."""
    folder = data / "dontpatronizeme"
    folder.mkdir(parents=True)
    rows, marks = [["DISCLAIMER"], ["For research only."], ["-----"], []], []
    for number, (text, glad, cross, low) in enumerate(posts_with_moods(paragraphs), start=1):
        grade = 2 + number % 3 if glad or low else number % 2
        rows.append([number, "@@1", "poor", "gb", "" if number == 7 else f'"So" , {text} .', grade])
        marks.append((number, str([glad, glad, glad, cross, cross, low, low])))
    write_csv(folder / "dontpatronizeme_pcl.tsv", rows, delimiter="\t")
    for name, part in (("dev", marks[:60][::-1]), ("train", marks[60:])):
        write_csv(folder / f"{name}_semeval_parids-labels.csv", [("par_id", "label"), *part])
    unlabelled = enumerate(text for text, *_ in posts_with_moods(12, seed=1))
    rows = [(f"t_{number}", "@@2", "poor", "gb", text) for number, text in unlabelled]
    write_csv(folder / "task4_test.tsv", rows, delimiter="\t")
    (data / "metaphor_mohx").mkdir()
    sentences = [("sentence",), *((text,) for text, _ in labelled_posts(60))]
    write_csv(data / "metaphor_mohx/sentences.csv", sentences)
    return data


def save_sentence_encoder(folder, model_type="bert", mode="mean", after=(), prompt=None, **pooling):
    """A tiny random one, saved by sentence-transformers itself. It reads 24 tokens."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    save_tiny_model(folder / "bare", model_type, transformers.AutoModel)
    roles = {
        f"{role}_token": token
        for role, token in zip(("cls", "pad", "sep", "unk", "mask"), SPECIALS, strict=True)
    }
    inputs = ["input_ids", "attention_mask"]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "bare/tokenizer.json"), model_input_names=inputs, **roles
    )
    tokenizer.save_pretrained(folder / "bare")
    layers = {
        "dense": lambda: modules.Dense(32, 12),
        "linear": lambda: modules.Dense(12, 8, bias=False, activation_function=torch.nn.Identity()),
        "gelu": lambda: modules.Dense(32, 12, activation_function=torch.nn.GELU()),
        "normalize": modules.Normalize,
    }
    first = modules.Transformer(str(folder / "bare"), max_seq_length=24, do_lower_case=bool(prompt))
    stack = [first, modules.Pooling(32, mode, **pooling), *(layers[name]() for name in after)]
    prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}
    SentenceTransformer(modules=stack, **prompts).save(
        str(folder / "encoder"), create_model_card=False
    )
    return folder / "encoder"


def pipeline_probabilities(folder, inputs, labels, **settings):
    classify = transformers.pipeline("text-classification", str(folder), top_k=None, **settings)
    scores = (
        {one["label"]: one["score"] for one in row}
        for row in classify(inputs, truncation=True, batch_size=4)
    )
    return [[row[label] for label in labels] for row in scores]

"""The names of the files in a model folder."""

RUN_MODEL = "model"
ENSEMBLE, MEMBERS = "ensemble.json", "members"
METADATA, SEEN_ROWS = "pragmax.json", "seen_rows.npz"
WEIGHTS, PICKLED_WEIGHTS = "model.safetensors", "pytorch_model.bin"
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "bpe.codes"),
)

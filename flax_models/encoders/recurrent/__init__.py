"""The recurrent networks that Rao (2022) compares with. They start from word vectors."""

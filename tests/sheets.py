"""Saves rows as a spreadsheet program would, and reads their posts and labels back."""

import csv

import openpyxl
import pandas as pd
import xlwt

from pragmax.input_pipeline.labelled.columns import Columns
from pragmax.input_pipeline.labelled.reader import read_labelled
from pragmax.input_pipeline.tables.rows import ReadOptions
from pragmax.input_pipeline.tables.table import Table

POSTS = [
    "the bus is late again",
    "what a lovely day, for once",
    "I miss my old friends",
    "good night",
]
MOODS = ["anger", "joy", "sadness", "joy"]
ALONE = [[post] for post in POSTS]


def save(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(path)
    elif path.suffix == ".xls":
        sheet = (book := xlwt.Workbook()).add_sheet("posts")
        for line, row in enumerate(rows):
            for column, cell in enumerate(row):
                sheet.write(line, column, cell)
        book.save(path)
    elif path.suffix == ".ods":
        pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object).to_excel(
            path, header=False, index=False
        )
    else:
        with path.open(
            "w", encoding="utf-16" if path.suffix == ".txt" else "utf-8", newline=""
        ) as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)
    return path


def texts(path, text_column=None):
    table = Table.open(path, ReadOptions(text_column))
    return [row.text(table.text_column) for row in table.rows()]


def labels(path, **columns):
    labelled = read_labelled(Table.open(path), Columns(**columns))
    return labelled.multi_label, [example.labels for example in labelled.examples]

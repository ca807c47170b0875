"""Writes a table in each supported file format."""

import gzip

import openpyxl
import pandas as pd


def write_workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def convert_to_rows(frame):
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


def _write_german_csv(frame, path):
    text = frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    path.write_bytes(f"\ufeffExport\r\n\r\n{text};;\r\n".encode())


def _write_gzipped_tsv(frame, path):
    path.write_bytes(gzip.compress(frame.to_csv(sep="\t", index=False).encode()))


def _write_excel(frame, path):
    write_workbook(path, Notes=[["Read me"]], Data=[["Export"], [], *convert_to_rows(frame)])


def _write_parquet(frame, path):
    categories = dict.fromkeys(frame.select_dtypes("str"), "category")
    frame.astype(categories).set_index(frame.columns[0]).to_parquet(path)


WRITERS_BY_SUFFIX = {
    ".CSV": _write_german_csv,
    ".tsv.GZ": _write_gzipped_tsv,
    ".XLSX": _write_excel,
    ".parquet": _write_parquet,
}


def convert_file(path, suffix):
    """Replace a CSV file with one in another format."""
    frame = pd.read_csv(path)
    path.unlink()
    WRITERS_BY_SUFFIX[suffix](frame, path.with_name(path.stem + suffix))

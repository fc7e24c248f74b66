"""Prints the reference of study keys, from the comments in the protos.

python3 docs/make_reference.py > docs/reference.md
"""

import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorSet,
)

PROTO = Path(__file__).resolve().parents[1] / "proto"

INTRODUCTION = """\
<!-- Written by make_reference.py from the comments in proto/onset/v1. Edit those instead. -->
# Study keys

A study file has the keys below at its top, and then a table `[KIND.NAME]` for each step.

- One value stands for a list of one, and a number for the formula that spells it.
- A choice may be written in any letter case, with `-` or `_`.
- "By name" is a table whose keys you choose, in order: `equations = { x = "-y", y = "x" }`.
- A key that names a step also takes a stored result, by id or as `STUDY/STEP`.
"""

SCALARS = {
    FieldDescriptorProto.TYPE_STRING: "text",
    FieldDescriptorProto.TYPE_BOOL: "boolean",
    FieldDescriptorProto.TYPE_DOUBLE: "number",
    FieldDescriptorProto.TYPE_FLOAT: "number",
}


def load_files() -> FileDescriptorSet:
    with tempfile.NamedTemporaryFile() as output:
        options = ["--include_imports", "--include_source_info", f"-o{output.name}"]
        subprocess.run(["protoc", *options, "onset/v1/study.proto"], cwd=PROTO, check=True)
        return FileDescriptorSet.FromString(output.read())


def format_inline(comment: str) -> str:
    """One line of Markdown, in which only `code` is markup."""
    parts = " ".join(comment.split()).split("`")
    parts[::2] = [re.sub(r"([*<])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts).replace("|", "\\|")


def format_paragraphs(comment: str) -> Iterator[str]:
    """A comment's indented lines keep their layout."""
    for is_indented, lines in itertools.groupby(
        comment.splitlines(), lambda line: line[:2] == "  "
    ):
        text = "\n".join(lines)
        if text.strip():
            yield f"```\n{text}\n```\n" if is_indented else format_inline(text) + "\n"


class Reference:
    def __init__(self, files: FileDescriptorSet) -> None:
        self.messages: dict[str, DescriptorProto] = {}
        self.enums: dict[str, EnumDescriptorProto] = {}
        # By full name.
        self.comments: dict[str, str] = {}
        for file in files.file:
            comments_by_path = {
                tuple(at.path): at.leading_comments for at in file.source_code_info.location
            }
            self.index_descriptor(file, f".{file.package}", (), comments_by_path)
        self.study = self.messages[".onset.v1.Study"]
        self.steps = {field.type_name: field.name for field in self.study.field if field.type_name}
        self.tables: list[str] = []

    def index_descriptor(
        self,
        item: Any,
        name: str,
        path: tuple[int, ...],
        comments_by_path: dict[tuple[int, ...], str],
    ) -> None:
        self.comments[name] = comments_by_path.get(path, "")
        if isinstance(item, DescriptorProto):
            self.messages[name] = item
        if isinstance(item, EnumDescriptorProto):
            self.enums[name] = item
        for part, children in item.ListFields():
            if part.name in ("message_type", "nested_type", "enum_type", "field", "value"):
                for i, child in enumerate(children):
                    self.index_descriptor(
                        child, f"{name}.{child.name}", (*path, part.number, i), comments_by_path
                    )

    def get_choices(self, field: FieldDescriptorProto) -> dict[str, str]:
        values = self.enums[field.type_name].value if field.type_name in self.enums else ()
        return {
            f"`{value.name.lower()}`": self.comments[f"{field.type_name}.{value.name}"]
            for value in values
            if not value.name.endswith("UNSPECIFIED")
        }

    def format_type(self, field: FieldDescriptorProto) -> str:
        is_repeated = field.label == field.LABEL_REPEATED
        if field.type_name not in self.messages:
            type_name = ", ".join(self.get_choices(field)) or SCALARS.get(field.type, "integer")
            return f"list of {type_name}" if is_repeated else type_name
        first, *rest = self.messages[field.type_name].field
        is_named = is_repeated and first.name == "name"
        if is_named and len(rest) == 1:
            return f"{self.format_type(rest[0])}, by name"
        if field.type_name not in (*self.steps, *self.tables):
            self.tables.append(field.type_name)
        title = self.format_title(field.type_name)
        link = f"[{title}](#{title.replace(' ', '-')})"
        return f"{link}, by name" if is_named else f"list of {link}" if is_repeated else link

    def format_title(self, message: str) -> str:
        words = re.findall("[A-Z][a-z0-9]*", message.rpartition(".")[2])
        return self.steps.get(message, " ".join(words).lower())

    def format_keys(self, message: str, fields: list[FieldDescriptorProto]) -> str:
        rows = ["| Key | Value | Meaning |", "| --- | --- | --- |"]
        for field in fields:
            meaning = [format_inline(self.comments[f"{message}.{field.name}"])]
            meaning += [
                f"{name}: {format_inline(description)}"
                for name, description in self.get_choices(field).items()
                if description
            ]
            rows.append(f"| `{field.name}` | {self.format_type(field)} | {'<br>'.join(meaning)} |")
        return "\n".join(rows) + "\n"

    def format_section(self, message: str) -> Iterator[str]:
        yield f"{'##' if message in self.steps else '###'} {self.format_title(message)}\n"
        yield from format_paragraphs(self.comments[message])
        yield self.format_keys(
            message, [f for f in self.messages[message].field if f.name != "name"]
        )

    def format_page(self) -> Iterator[str]:
        yield INTRODUCTION
        yield self.format_keys(".onset.v1.Study", [f for f in self.study.field if not f.type_name])
        steps = sorted(self.steps, key=self.format_title)
        yield (
            "Kinds: "
            + ", ".join(f"[{kind}](#{kind})" for kind in map(self.format_title, steps))
            + ".\n"
        )
        written_count = 0
        for step in steps:
            yield from self.format_section(step)
            # Each table follows the first step that uses it.
            while written_count < len(self.tables):
                yield from self.format_section(self.tables[written_count])
                written_count += 1


if __name__ == "__main__":
    sys.stdout.write("\n".join(Reference(load_files()).format_page()))

"""The prompt: editing, colours and history."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import nullcontext

from prompt_toolkit import PromptSession
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import patch_stdout

from tailrace.cli.prompt.completion import KEYWORDS, SqlCompleter
from tailrace.cli.prompt.entries import is_complete
from tailrace.cli.prompt.session import Session
from tailrace.cli.reports import remark
from tailrace.connectors.file.overwriting import check_content
from tailrace.model.errors import Script, TailraceError
from tailrace.sql.tokens import lexemes

_KEYWORD_STYLE = "ansiblue bold"
_STYLES: dict[str | None, str] = {
    "string": "ansigreen",
    "unclosed": "ansiyellow",
    "number": "ansicyan",
    "template": "ansimagenta",
    "comment": "ansibrightblack",
    "blank": "ansibrightblack",  # Which takes in /* comments */.
    "malformed": "ansired underline",
    "stray": "ansired underline",
}


def converse(session: Session, history: str | None) -> None:
    """Read and run statements until the user exits."""
    completer = SqlCompleter(session.backend)
    editor: PromptSession[str] = PromptSession(
        "tailrace> ",
        prompt_continuation="     ...> ",
        multiline=True,
        lexer=SqlLexer(),
        completer=completer,
        complete_while_typing=False,
        complete_in_thread=True,
        history=_history(history),
        key_bindings=_keys(),
        output=create_output(always_prefer_tty=True),
    )
    while not session.has_exited:
        completer.forget()
        try:
            session.run(Script("input", _read(editor, session)))
        except EOFError:
            return
        except KeyboardInterrupt:
            pass
        except TailraceError as error:
            remark(error)


def _read(editor: PromptSession[str], session: Session) -> str:
    try:
        # Rows of watched queries go above the prompt, unless they go to a file.
        with patch_stdout() if sys.stdout.isatty() else nullcontext():
            return editor.prompt()
    except KeyboardInterrupt:
        if not editor.default_buffer.text:
            session.stop_newest()
        raise


class SqlLexer(Lexer):
    """Colours the text at the prompt, by the SQL lexer's own tokens."""

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        pieces: StyleAndTextTuples = [
            (_KEYWORD_STYLE if it[0].upper() in KEYWORDS else _STYLES.get(it.lastgroup, ""), it[0])
            for it in lexemes(document.text)
        ]
        lines = list(split_lines(pieces))
        return lambda number: lines[number] if number < len(lines) else []


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    return keys


def _history(path: str | None) -> History:
    """Open the history file, readable by its owner alone, because statements can hold data."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = path or os.path.join(state, "tailrace", "history")
    try:
        os.makedirs(os.path.dirname(path) or ".", 0o700, exist_ok=True)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
        if stat.S_ISREG(os.stat(path).st_mode):
            check_content(path, "a shell's history")
            os.chmod(path, 0o600)
    except OSError as error:
        remark(f"warning: No history is kept, as {path} cannot be written: {error.strerror}.")
        return InMemoryHistory()
    return FileHistory(path)

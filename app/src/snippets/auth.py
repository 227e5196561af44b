"""Stands in for an app's own sign-in when the snippets are tested."""

from typing import Annotated

from fastapi import Cookie


def current_user_id(user: Annotated[str, Cookie()]) -> str:
    return user

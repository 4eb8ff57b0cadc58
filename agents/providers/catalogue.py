"""The providers that a connection can name. Their SDKs are imported only when one is called."""

from typing import Literal

Provider = Literal["openai", "anthropic", "openai-compatible", "scripted"]

DEFAULT_BASE_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}

from pydantic_ai.models import Model

from agents.plugins import installed
from agents.plugins.values import ModelAccess
from agents.providers.adapters.access import Access


def build(access: Access) -> Model:
    (provider,) = installed.everything()[str(access.plugin)].parts("provider")
    model: Model = provider.function(ModelAccess(access.model, access.base_url, access.http, access.api_key))
    return model

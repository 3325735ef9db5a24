"""The models that Toolchat can download and run locally."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils.translation import gettext_lazy as _

REQUIRED_LIBRARIES = ("gguf", "huggingface_hub", "ml_dtypes", "numpy", "safetensors", "xllamacpp")


@dataclass(frozen=True, slots=True)
class EmbeddedModelSpec:
    key: str
    title: Any
    summary: Any
    repository: str = ""  # on Hugging Face
    files: tuple[str, ...] = ()
    converted_name: str = ""  # name of the GGUF file to create, if the repository has none
    context_tokens: int = 8192  # memory use grows with it; llama.cpp caps it at the model's training length
    temperature: float | None = None
    enable_reasoning: bool = True

    def build_download_job(self) -> dict[str, Any]:
        target = str(settings.DATA_DIR / "models" / self.converted_name) if self.converted_name else None
        return {"repository": self.repository, "files": self.files, "convert_to": target}

    def get_server_options(self) -> dict[str, Any]:
        return {
            "context_tokens": self.context_tokens,
            "temperature": self.temperature,
            "enable_reasoning": self.enable_reasoning,
        }


QWEN = EmbeddedModelSpec(
    "qwen3",
    "Qwen3 4B",
    _("Handles several tools and many languages. A 2.3 GB download; needs about 4 GB of memory."),
    "Qwen/Qwen3-4B-GGUF",
    ("Qwen3-4B-Q4_K_M.gguf",),
    temperature=0.7,
    enable_reasoning=False,  # reasoning takes minutes on a CPU
)
SMOLLM = EmbeddedModelSpec(
    "smollm2",
    "SmolLM2 1.7B",
    _("Lighter, English only, one call at a time. A 3.2 GB download; needs about 3 GB of memory."),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    ("config.json", "tokenizer.json", "model.safetensors"),
    converted_name="SmolLM2-1.7B.gguf",
    context_tokens=4096,
    temperature=0,
)
CUSTOM_FILE = EmbeddedModelSpec(
    "file", _("A GGUF file of your own"), _("Any model whose chat template supports tools.")
)
MODEL_SPECS = {spec.key: spec for spec in (QWEN, SMOLLM, CUSTOM_FILE)}


def get_model_name(path: str) -> str:
    # llama.cpp treats a comma as a separator between aliases.
    return Path(path).stem.replace(",", "-").strip()[:200]


def get_unavailable_reason() -> str:
    """Return why this server cannot run an embedded model, or an empty string."""
    if settings.TOOLCHAT_CLUSTER:
        return str(_("Toolchat runs on several machines here. Start a model server that all of them can reach."))
    if not all(map(find_spec, REQUIRED_LIBRARIES)):
        return str(_("This needs the “local” extra. Install toolchat[local] where Toolchat is, then restart it."))
    return ""

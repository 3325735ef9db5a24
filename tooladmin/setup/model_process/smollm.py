"""SmolLM2 as an 8-bit GGUF file, with a chat template that lets it call tools."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (gives numpy the bfloat16 type of the weights)
import numpy as np
from safetensors import safe_open

# The published template has no tool support, though the model was trained to emit <tool_call> tags.
# The model keeps calling tools while they are declared, so they are omitted after a tool result.
CHAT_TEMPLATE = r"""
{%- macro turn(role, text) -%}
  {{- '<|im_start|>' + role + '\n' + text + '<|im_end|>\n' -}}
{%- endmacro -%}
{%- macro calls(list) -%}
  {{- '<tool_call>[' -}}
  {%- for tool_call in list -%}
    {{- '' if loop.first else ', ' -}}
    {{- '{"name": "' + tool_call.function.name + '", "arguments": '
      + tool_call.function.arguments | tojson + '}' -}}
  {%- endfor -%}
  {{- ']</tool_call>' -}}
{%- endmacro -%}
{%- set system = messages[0].content if messages[0].role == 'system' else 'You are a helpful assistant.' -%}
{%- if tools and messages[-1].role == 'user' -%}
  {%- set system = system + '\nYou have access to the following tools:\n<tools>' + tools | tojson + '</tools>\n'
    + 'If one of them helps with the request, write nothing but the call, in this format:\n'
    + '<tool_call>[{"name": "tool_name", "arguments": {"parameter": "value"}}]</tool_call>' -%}
{%- endif -%}
{{- turn('system', system) -}}
{%- for message in messages -%}
  {%- if message.role == 'tool' -%}
    {{- turn('user', 'Result of the call: ' + message.content
      + '\nNow reply to me briefly, giving the facts that it holds.') -}}
  {%- elif message.tool_calls -%}
    {{- turn('assistant', (message.content or '') + calls(message.tool_calls)) -}}
  {%- elif message.role != 'system' -%}
    {{- turn(message.role, message.content or '') -}}
  {%- endif -%}
{%- endfor -%}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}
""".strip()


def write_gguf(target: Path, config_file: Path, tokenizer_file: Path, weights_file: Path) -> Iterator[tuple[int, int]]:
    """Write `target` one tensor at a time, and yield the counts of written and total weights."""
    config = json.loads(config_file.read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _add_network_metadata(writer, config)
    _add_tokenizer_metadata(writer, config, json.loads(tokenizer_file.read_bytes()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(weights_file, "numpy") as weights:
        shapes = {key: weights.get_slice(key).get_shape() for key in weights.offset_keys()}
        for key, shape in shapes.items():
            byte_shape = gguf.quant_shape_to_byte_shape(shape, _get_quantization_type(shape))
            name = f"{names[key.removesuffix('.weight')]}.weight"
            writer.add_tensor_info(
                name, byte_shape, np.dtype(np.uint8), math.prod(byte_shape), _get_quantization_type(shape)
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        written_count, total_count = 0, sum(map(math.prod, shapes.values()))
        for key, shape in shapes.items():
            tensor = weights.get_tensor(key).astype(np.float32)
            if head_count := rotary_heads.get(key.split(".")[-2]):
                tensor = _interleave_halves(tensor, head_count)
            writer.write_tensor_data(gguf.quantize(tensor, _get_quantization_type(shape)))
            written_count += tensor.size
            yield written_count, total_count
    writer.close()


def _get_quantization_type(shape: list[int]) -> gguf.GGMLQuantizationType:
    return gguf.GGMLQuantizationType.Q8_0 if len(shape) > 1 else gguf.GGMLQuantizationType.F32


def _interleave_halves(matrix: np.ndarray, head_count: int) -> np.ndarray:
    """Transformers rotates a head's row i with row i + half; llama.cpp rotates neighbouring rows."""
    first_half, second_half = np.split(matrix.reshape(head_count, -1, matrix.shape[1]), 2, axis=1)
    return np.stack([first_half, second_half], axis=2).reshape(matrix.shape)


def _add_network_metadata(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    for add_value, setting in (
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add_value(config[setting])


def _add_tokenizer_metadata(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    tokens = [text for text, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda item: item[1])]
    token_types = [gguf.TokenType.NORMAL] * len(tokens)
    for added_token in tokenizer["added_tokens"]:
        token_types[added_token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(CHAT_TEMPLATE)

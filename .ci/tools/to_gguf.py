"""Downloads SmolLM2-135M-Instruct and writes it as the GGUF file that the one argument names."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Weights = NDArray[np.float32]


def read_tensors(file: Path) -> Iterator[tuple[str, Weights]]:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    content = memoryview(file.read_bytes())
    header_end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8:header_end]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}; only BF16 can be read")
        start, end = (header_end + offset for offset in entry["data_offsets"])
        halves = np.frombuffer(content[start:end], dtype="<u2")
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleave(weights: Weights, heads: int) -> Weights:
    """Transformers rotates a head's first half against its second; llama.cpp rotates neighbouring rows."""
    rows, columns = weights.shape
    order = np.arange(rows).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
    return weights[order].reshape(rows, columns)


def write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def write_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def main(target: str) -> None:
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    paths = [Path(hf_hub_download(MODEL, name)) for name in files]
    folder = paths[0].parent
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    write_shape(writer, config)
    write_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in read_tensors(folder / "model.safetensors"):
        heads = rotated.get(name.split(".")[-2])
        ordered = interleave(weights, heads) if heads else weights
        own_name = names.get_name(name, try_suffixes=[".weight"]) or sys.exit(f"{name} has no name in GGUF")
        writer.add_tensor(own_name, ordered.astype(np.float16) if ordered.ndim == 2 else ordered)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])

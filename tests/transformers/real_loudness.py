"""How large the values inside two real models get, in float32."""

from collections import defaultdict

import torch
from transformers import AttentionInterface, AutoModel, AutoTokenizer

TEXTS = (
    "The parcel came two days late, and the box was crushed. I would like my money back.",
    'Ticket 4411\n\n{"status": "open", "items": [1, 2, 3]}\nQuestion: is the customer angry? Answer yes or no.',
    "Bonjour, je n'ai pas reçu ma commande. 订单还没有到。 " + "It rained all day, so we stayed in and read. " * 30,
)


def largest_values(name):
    """These are the largest absolute values over TEXTS, by their place in a block."""
    found = defaultdict(float)

    def note(place, values):
        found[place] = max(found[place], values.abs().max().item())

    def attention(module, queries, keys, *others, **options):
        shared = keys.repeat_interleave(queries.shape[1] // keys.shape[1], dim=1)
        note("attention scores", queries @ shared.transpose(2, 3) * queries.shape[3] ** -0.5)
        note("queries and keys", torch.cat([queries, shared]))
        note("values", others[0])
        return usual(module, queries, keys, *others, **options)

    usual = AttentionInterface()["sdpa"]
    AttentionInterface.register("sdpa", attention)
    try:
        model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="sdpa")
        for block in model.layers:
            network = block.mlp
            down, activation = (
                (network.Wo, network.act) if hasattr(network, "Wo") else (network.down_proj, network.act_fn)
            )
            activation.register_forward_hook(lambda _, given, made: note("gates", given[0]))
            down.register_forward_hook(lambda _, given, made: note("gated activations", given[0]))
            down.register_forward_hook(lambda _, given, made: note("products", made))
            block.register_forward_hook(lambda _, given, made: note("residual stream", made))
        with torch.no_grad():
            for text in TEXTS:
                model(**AutoTokenizer.from_pretrained(name)(text, return_tensors="pt"))
    finally:
        AttentionInterface.register("sdpa", usual)
    return dict(found)

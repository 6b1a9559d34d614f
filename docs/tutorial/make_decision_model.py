"""Copies a chat model's GGUF, adding what makes it a decision model: make_decision_model.py IN OUT"""

import sys

import gguf

TEMPLATE = """\
<|im_start|>user
Message: {{ state if state is string else state | tojson }}

{{ instructions if instructions is string else instructions | tojson }}
{% for o in options %}
{{ o.label }}. {{ o.description if o.description is string else o.key }}
{% endfor %}
Answer with one letter.<|im_end|>
<|im_start|>assistant
The answer is (
"""

reader = gguf.GGUFReader(sys.argv[1])
architecture = reader.fields["general.architecture"].contents()
writer = gguf.GGUFWriter(sys.argv[2], architecture)
for name, field in reader.fields.items():
    if not name.startswith("GGUF.") and name != "general.architecture":
        writer.add_key_value(name, field.contents(), field.types[0], field.types[-1] if field.types[1:] else None)

# This family reads the logits of A, B, C, ... and needs nothing else from the file.
writer.add_string(f"{architecture}.decision.type", "pplx-decider")
writer.add_string("tokenizer.chat_template.systemone", TEMPLATE)

for tensor in reader.tensors:
    writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()

"""Copies a chat model's GGUF, adding what makes it a decision model for reviews: make_decision_model.py IN OUT"""

import sys

import gguf

TEMPLATE = """\
<|im_start|>user
Review: {{ state }}
{{ instructions }}<|im_end|>
<|im_start|>assistant
This review is
"""

reader = gguf.GGUFReader(sys.argv[1])
architecture = reader.fields["general.architecture"].contents()
writer = gguf.GGUFWriter(sys.argv[2], architecture)
for name, field in reader.fields.items():
    if not name.startswith("GGUF.") and name != "general.architecture":
        writer.add_key_value(name, field.contents(), field.types[0], field.types[-1] if field.types[1:] else None)

# This family reads the labels that the file names. A noul's first is for true, and its second for false.
writer.add_string(f"{architecture}.decision.type", "h2o-lightning")
writer.add_array(f"{architecture}.decision.labels", [" positive", " negative"])
writer.add_string("tokenizer.chat_template.systemone", TEMPLATE)

for tensor in reader.tensors:
    writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()

"""Sparkplug B payloads, written by Google's Protobuf library from the specification's numbers."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_MESSAGES = {
    "Payload": "uint64 timestamp 1, *Metric metrics 2, uint64 seq 3",
    "Template": "*Metric metrics 2, bool is_definition 5",
    "Properties": "*string keys 1, *Property values 2",
    "Property": "uint32 type 1, uint32 int_value 3",
    "Metric": """string name 1, uint64 alias 2, uint64 timestamp 3, uint32 datatype 4,
        bool is_historical 5, bool is_null 7, Properties properties 9, uint32 int_value 10,
        uint64 long_value 11, float float_value 12, double double_value 13, bool boolean_value 14,
        string string_value 15, bytes bytes_value 16, Template template_value 18""",
}


def _payload_class():
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for type_, name, number in map(str.split, fields.split(",")):
            label = "LABEL_REPEATED" if type_[0] == "*" else "LABEL_OPTIONAL"
            type_ = type_.lstrip("*")
            kind = {"type": f"TYPE_{type_.upper()}"} if type_.islower() else {"type_name": type_}
            message.field.add(name=name, number=int(number), label=label, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


def payload(*metrics, timestamp=None, seq=None):
    return _Payload(timestamp=timestamp, metrics=metrics, seq=seq).SerializeToString()


def parsed(data):
    return _Payload.FromString(data)


def session(number):
    return {"name": "bdSeq", "datatype": 4, "long_value": number}

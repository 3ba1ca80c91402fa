// The numbers in each switch are those of the message's fields in onnx.proto.

#include "compiler/import/onnx/model.h"

#include "compiler/import/onnx/structure.h"
#include "compiler/import/onnx/tensor_reader.h"
#include "compiler/import/onnx/wire.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc::onnx {
namespace {

std::string functionKey(StringRef domain, StringRef name, StringRef overload) {
  return concat(domain, '\0', name, '\0', overload);
}

StringRef readDomain(Fields& field) {
  const StringRef domain = field.bytes();
  return domain == "ai.onnx" ? "" : domain;
}

void readOpset(StringRef message, Opsets& opsets) {
  StringRef domain = "";
  int64_t version = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == 1)
      domain = readDomain(field);
    else if (field.number() == 2)
      version = field.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

Dimension readDimension(StringRef message) {
  Dimension dimension;
  for (Fields field(message); field.next();) {
    if (field.number() == 1)
      dimension.size = field.integer();
    else if (field.number() == 2)
      dimension.name = field.bytes();
  }
  // Converters write these for "unknown", and do not mean that all such dimensions are equal.
  if (dimension.size && *dimension.size < 0) dimension.size.reset();
  if (dimension.name == "?" || dimension.name == "None" || dimension.name == "-1")
    dimension.name = "";
  return dimension;
}

void readTensorType(StringRef message, ValueInfoProto& info) {
  info.type = &elementType(0);
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      info.type = &elementType(field.integer());
    } else if (field.number() == 2) {
      info.shape.emplace();
      for (Fields shape(field.bytes()); shape.next();) {
        if (shape.number() == 1) info.shape->push_back(readDimension(shape.bytes()));
      }
    }
  }
}

ValueInfoProto readValueInfo(StringRef message) {
  ValueInfoProto info;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      info.name = field.bytes();
    } else if (field.number() == 2) {
      for (Fields type(field.bytes()); type.next();) {
        if (type.number() == 1) readTensorType(type.bytes(), info);
      }
    }
  }
  return info;
}

class Parser {
 public:
  Parser(const Bytes& file, StringRef path) : tensors_(file, path) {}

  ModelProto readModel(StringRef message) {
    ModelProto model;
    bool hasGraph = false;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case 7:
          model.graph = readGraph(field.bytes(), 0);
          hasGraph = true;
          break;
        case 8:
          readOpset(field.bytes(), model.opsets);
          break;
        case 25:
          readFunction(field.bytes(), model);
          break;
        default:
          break;
      }
    }
    expect(hasGraph, "it has no graph, so it may be cut short");
    expect(!model.opsets.empty(), "it names no opset, so it may be cut short");
    if (!model.graph.captures.empty()) damaged("nothing gives '", model.graph.captures[0], "'");
    return model;
  }

 private:
  GraphProto readGraph(StringRef message, unsigned depth) {
    refuseUnless(depth <= kMaxNesting, "its subgraphs nest more than ", kMaxNesting, " deep");
    GraphProto graph;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case 1:
          graph.nodes.push_back(readNode(field.bytes(), depth));
          break;
        case 5:
          graph.initializers.push_back(tensors_.read(field.bytes()));
          break;
        case 11:
          graph.inputs.push_back(readValueInfo(field.bytes()));
          break;
        case 12:
          graph.outputs.push_back(readValueInfo(field.bytes()));
          break;
        case 15:
          refuse("sparse initializers are not supported; save the weights as dense tensors");
        default:
          break;
      }
    }
    sortNodes(graph);
    return graph;
  }

  NodeProto readNode(StringRef message, unsigned depth) {
    refuseUnless(++nodeCount_ <= kMaxNodes, "it has more than ", kMaxNodes,
                 " nodes, which is the limit");
    NodeProto node;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case 1:
          node.inputs.push_back(field.bytes());
          break;
        case 2:
          node.outputs.push_back(field.bytes());
          break;
        case 3:
          node.name = field.bytes();
          break;
        case 4:
          node.op = field.bytes();
          break;
        case 5:
          node.attributes.push_back(readAttribute(field.bytes(), depth));
          break;
        case 7:
          node.domain = readDomain(field);
          break;
        case 8:
          node.overload = field.bytes();
          break;
        default:
          break;
      }
    }
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
    return node;
  }

  AttributeProto readAttribute(StringRef message, unsigned depth) {
    enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3 };
    AttributeProto attribute;
    int64_t type = 0;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case 1:
          attribute.name = field.bytes();
          break;
        case 2:
        case 7:
          field.appendFloats(attribute.reals);
          break;
        case 3:
        case 8:
          field.appendIntegers(attribute.integers);
          break;
        case 4:
        case 9:
          attribute.texts.push_back(field.bytes());
          break;
        case 5:
          attribute.tensor = tensors_.read(field.bytes());
          break;
        case 6:
          attribute.graph = std::make_shared<GraphProto>(readGraph(field.bytes(), depth + 1));
          break;
        case 20:
          type = field.integer();
          break;
        case 21:
          attribute.reference = field.bytes();
          break;
        default:
          break;
      }
    }
    // A writer of proto3 leaves out a zero.
    if (type == kFloat) attribute.reals.resize(1);
    if (type == kInt) attribute.integers.resize(1);
    if (type == kString) attribute.texts.resize(1);
    return attribute;
  }

  void readFunction(StringRef message, ModelProto& model) {
    FunctionProto function;
    StringRef domain;
    StringRef name;
    StringRef overload;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case 1:
          name = field.bytes();
          break;
        case 4:
          function.body.inputs.push_back({field.bytes()});
          break;
        case 5:
          function.body.outputs.push_back({field.bytes()});
          break;
        case 7:
          function.body.nodes.push_back(readNode(field.bytes(), 0));
          break;
        case 9:
          readOpset(field.bytes(), function.opsets);
          break;
        case 10:
          domain = readDomain(field);
          break;
        case 11:
          function.defaults.push_back(readAttribute(field.bytes(), 0));
          break;
        case 13:
          overload = field.bytes();
          break;
        default:
          break;
      }
    }
    sortNodes(function.body);
    model.functions[functionKey(domain, name, overload)] = std::move(function);
  }

  TensorReader tensors_;
  int64_t nodeCount_ = 0;
};

}  // namespace

const FunctionProto* ModelProto::functionOf(const NodeProto& node) const {
  if (functions.empty()) return nullptr;
  const auto found = functions.find(functionKey(node.domain, node.op, node.overload));
  return found == functions.end() ? nullptr : &found->second;
}

std::string qualifiedName(const NodeProto& node) {
  return concat(node.domain, node.domain.empty() ? "" : ".", node.op);
}

ModelProto parseModel(const Bytes& file, StringRef path) {
  try {
    ModelProto model = Parser(file, path).readModel(llvm::toStringRef(file.data));
    requireInlinable(model);
    return model;
  } catch (const protozero::end_of_buffer_exception&) {
    damaged("it is cut short");
  } catch (const protozero::exception&) {
    damaged("it is not in ONNX's binary format");
  }
}

}  // namespace vkc::onnx

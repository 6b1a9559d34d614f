// A back end for llama-server that says it has GPUs, and computes with the CPU's kernels. So the real scheduler
// divides the real graphs among devices, and the real log says how. LD_PRELOAD adds it.
//
//   STAND_IN_DEVICES   NAME=description, for each device, with ";" between them
//   STAND_IN_LACKS     operations that the devices have no kernel for, with a space on each side
//   STAND_IN_ROUNDING  cuda or metal, to round as that back end's kernels do; it needs -DWITH_ROUNDING

#include "ggml-backend-impl.h"
#include "ggml-cpu.h"
#include "ggml-impl.h"
#ifdef WITH_ROUNDING
#include "stand_in_rounding/graph.h"
#endif

#include <cstdlib>
#include <cstring>
#include <deque>
#include <sstream>
#include <string>

struct Device {
    std::string name, description;
    ggml_backend_device device{};
    ggml_backend_buffer_type buffer_type{};
};

static std::deque<Device> & devices = *new std::deque<Device>;  // ggml still asks for them as the process ends

static Device & own(ggml_backend_dev_t device) { return *static_cast<Device *>(device->context); }

static ggml_backend_dev_t cpu() { return ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0); }

static ggml_backend_buffer_type buffer_type_of(ggml_backend_dev_t device) {
    ggml_backend_buffer_type type{};
    type.device = device;
    type.iface.get_name = [](ggml_backend_buffer_type_t type) { return own(type->device).name.c_str(); };
    type.iface.get_alignment = [](ggml_backend_buffer_type_t) -> size_t { return 64; };
    type.iface.alloc_buffer = [](ggml_backend_buffer_type_t type, size_t size) {
        ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
        buffer->buft = type;  // which is not the host's, so the CPU takes none of its tensors
        return buffer;
    };
    return type;
}

static ggml_status compute(ggml_backend_t inner, ggml_cgraph * graph) {
    const char * rounding = getenv("STAND_IN_ROUNDING");
    if (!rounding || !*rounding) {
        return ggml_backend_graph_compute(inner, graph);
    }
#ifdef WITH_ROUNDING
    return compute_with_rounding(inner, rules_named(rounding), graph);
#else
    GGML_ABORT("STAND_IN_ROUNDING is set, but this was compiled without it");
#endif
}

static ggml_backend_t start(ggml_backend_dev_t device, const char *) {
    static ggml_guid guid = {0x5a, 0x11};
    ggml_backend_t inner = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(inner, 1);
    auto * backend = new ggml_backend{&guid, {}, device, inner};
    backend->iface.get_name = [](ggml_backend_t backend) { return own(backend->device).name.c_str(); };
    backend->iface.free = [](ggml_backend_t backend) {
        ggml_backend_free(static_cast<ggml_backend_t>(backend->context));
        delete backend;
    };
    backend->iface.graph_compute = [](ggml_backend_t backend, ggml_cgraph * graph) {
        return compute(static_cast<ggml_backend_t>(backend->context), graph);
    };
    return backend;
}

static bool has_kernel(ggml_backend_dev_t, const ggml_tensor * operation) {
    const char * lacks = getenv("STAND_IN_LACKS");
    if (lacks && strstr(lacks, (std::string(" ") + ggml_op_desc(operation) + " ").c_str())) {
        return false;
    }
    return ggml_backend_dev_supports_op(cpu(), operation);
}

static void add_device(const std::string & text, ggml_backend_reg_t registry) {
    Device & added = devices.emplace_back();
    added.name = text.substr(0, text.find('='));
    added.description = text.substr(text.find('=') + 1);
    added.device = {{}, registry, &added};
    added.buffer_type = buffer_type_of(&added.device);
    ggml_backend_device_i & can = added.device.iface;
    can.get_name = [](ggml_backend_dev_t device) { return own(device).name.c_str(); };
    can.get_description = [](ggml_backend_dev_t device) { return own(device).description.c_str(); };
    can.get_memory = [](ggml_backend_dev_t, size_t * free, size_t * total) { *free = *total = size_t(16) << 30; };
    can.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; };
    can.get_props = [](ggml_backend_dev_t device, ggml_backend_dev_props * props) {
        props->name = ggml_backend_dev_name(device);
        props->description = ggml_backend_dev_description(device);
        props->type = ggml_backend_dev_type(device);
        ggml_backend_dev_memory(device, &props->memory_free, &props->memory_total);
    };
    can.init_backend = start;
    can.get_buffer_type = [](ggml_backend_dev_t device) { return &own(device).buffer_type; };
    can.supports_op = has_kernel;
    can.supports_buft = [](ggml_backend_dev_t device, ggml_backend_buffer_type_t type) { return type->device == device; };
}

static bool add_to_ggml() {
    static ggml_backend_reg registry = {GGML_BACKEND_API_VERSION, {}, nullptr};
    registry.iface.get_name = [](ggml_backend_reg_t) { return "StandIn"; };
    registry.iface.get_device_count = [](ggml_backend_reg_t) { return devices.size(); };
    registry.iface.get_device = [](ggml_backend_reg_t, size_t index) { return &devices[index].device; };
    std::istringstream wanted(getenv("STAND_IN_DEVICES"));
    for (std::string text; std::getline(wanted, text, ';');) {
        add_device(text, &registry);
    }
    ggml_backend_register(&registry);
    return true;
}

static const bool is_added = add_to_ggml();

// A CUDA device that computes nothing, to be preloaded into a CUDA build of llama-server. The build chooses its kernels
// as it would on a real one, and the name of each is appended to the file GPU_LAUNCHES.
// GPU_MODEL is the compute capability and the number of multiprocessors, such as "9.0 132".
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <driver_types.h>
#include <map>
#include <mutex>

static auto & not_yet_launched() {
    static std::map<const void *, const char *> names;
    return names;
}

static int note(const char * name) {
    FILE * file = fopen(getenv("GPU_LAUNCHES"), "a");
    fprintf(file, "%s\n", name);
    return fclose(file);
}

static int launch(const void * kernel) {
    static std::mutex mutex;
    std::lock_guard<std::mutex> lock(mutex);
    auto found = not_yet_launched().extract(kernel);
    return found ? note(found.mapped()) : 0;
}

template <typename T> static int give(T * place, T value) {
    *place = value;
    return 0;
}

// The device's memory is never read, so all of it is 0 and takes no room.
static int allocate(void ** place, size_t size) {
    return give(place, (void *) (((size_t) calloc(size + 4096, 1) + 4095) & ~size_t(4095)));
}

#define NOTHING(name) int name() { return 0; }
#define LIBRARY_CALL(name) int name() { return note(#name); }

extern "C" {

void __cudaRegisterFunction(void *, const void * kernel, char *, const char * name) { not_yet_launched()[kernel] = name; }
int __cudaGetKernel(const void ** handle, const void * kernel) { return give(handle, kernel); }
int __cudaLaunchKernel(const void * kernel) { return launch(kernel); }
int cudaLaunchCooperativeKernel(const void * kernel) { return launch(kernel); }
int cudaLaunchKernelExC(const void *, const void * kernel) { return launch(kernel); }

int cudaGetDeviceProperties(cudaDeviceProp * device) {
    *device = {"Idle GPU"};
    sscanf(getenv("GPU_MODEL"), "%d.%d %d", &device->major, &device->minor, &device->multiProcessorCount);
    device->totalGlobalMem = size_t(80) << 30;
    device->warpSize = 32;
    device->maxThreadsPerBlock = 1024;
    device->sharedMemPerBlock = 48 << 10;
    device->sharedMemPerBlockOptin = (device->major == 9 ? 227 : 99) << 10;
    return 0;
}

int cudaFuncGetAttributes(cudaFuncAttributes * kernel) {
    *kernel = {};
    kernel->maxThreadsPerBlock = 1024;
    return 0;
}

int cudaGetDeviceCount(int * count) { return give(count, 1); }
int cudaGetDevice(int * device) { return give(device, 0); }
int cudaDeviceGetAttribute(int * value) { return give(value, 1); }
int cuDeviceGetAttribute(int * has_virtual_memory) { return give(has_virtual_memory, 0); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int * blocks) { return give(blocks, 2); }
int cudaMemGetInfo(size_t * free, size_t * total) { return give(free, *total = size_t(80) << 30); }
int cudaStreamIsCapturing(void *, int * status) { return give(status, 0); }
int cudaMalloc(void ** place, size_t size) { return allocate(place, size); }
int cudaMallocHost(void ** place, size_t size) { return allocate(place, size); }
int cudaHostAlloc(void ** place, size_t size) { return allocate(place, size); }

int cudaMemcpyAsync(void * to, const void *, size_t size, cudaMemcpyKind kind) {
    memset(to, 0, kind == cudaMemcpyDeviceToHost ? size : 0);
    return 0;
}

LIBRARY_CALL(cublasGemmEx)
LIBRARY_CALL(cublasGemmBatchedEx)
LIBRARY_CALL(cublasGemmStridedBatchedEx)
LIBRARY_CALL(cublasSgemm_v2)
LIBRARY_CALL(cublasSgemmBatched)
LIBRARY_CALL(cublasSgemmStridedBatched)

NOTHING(__cudaPopCallConfiguration) NOTHING(__cudaPushCallConfiguration) NOTHING(__cudaRegisterFatBinary)
NOTHING(__cudaRegisterFatBinaryEnd) NOTHING(__cudaRegisterVar) NOTHING(__cudaUnregisterFatBinary) NOTHING(cuDeviceGet)
NOTHING(cublasCreate_v2) NOTHING(cublasDestroy_v2) NOTHING(cublasSetMathMode) NOTHING(cublasSetStream_v2)
NOTHING(cublasSetWorkspace_v2) NOTHING(cudaDeviceGetPCIBusId) NOTHING(cudaDeviceSynchronize)
NOTHING(cudaEventCreateWithFlags) NOTHING(cudaEventDestroy) NOTHING(cudaEventRecord) NOTHING(cudaEventSynchronize)
NOTHING(cudaFree) NOTHING(cudaFreeHost) NOTHING(cudaFuncSetAttribute) NOTHING(cudaGetLastError)
NOTHING(cudaMemcpy2DAsync) NOTHING(cudaMemset) NOTHING(cudaMemsetAsync) NOTHING(cudaPeekAtLastError)
NOTHING(cudaSetDevice) NOTHING(cudaSetDeviceFlags) NOTHING(cudaStreamCreateWithFlags) NOTHING(cudaStreamDestroy)
NOTHING(cudaStreamSynchronize) NOTHING(cudaStreamWaitEvent)

}

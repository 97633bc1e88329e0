/* Puts tensors in memfds, sealed so that no process can take the pages from under another. */
#include "runtime/base/file.h"
#include "runtime/tensor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/shared_memory.h>

typedef struct {
    mapping pages;
    int descriptor;
} segment;

static void free_segment(void *context)
{
    segment *s = context;
    mapping_close(&s->pages);
    close(s->descriptor);
    free(s);
}

/* Checks the type and shape as any tensor's are. */
static weir_status measure(weir_dtype dtype, int rank, const int64_t *dims, size_t *out_size)
{
    static max_align_t unread;
    weir_tensor *probe;
    TRY(weir_tensor_wrap(dtype, rank, dims, &unread, &probe));
    *out_size = probe->byte_count;
    weir_tensor_release(probe);
    return NULL;
}

/* Takes over `descriptor`, even on failure. */
static weir_status map_segment(int descriptor, size_t size, weir_dtype dtype, int rank,
                               const int64_t *dims, weir_tensor **out_tensor)
{
    segment *s = malloc(sizeof *s);
    if (!s) {
        close(descriptor);
        return status_out_of_memory();
    }
    *s = (segment){.descriptor = descriptor};
    size = size ? size : 1; /* An empty tensor still has an address. */
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    weir_status status;
    if (bytes == MAP_FAILED) {
        status = status_from_errno(errno, "cannot map %zu bytes of shared memory", size);
    } else {
        s->pages = (mapping){bytes, size};
        status = weir_tensor_adopt(dtype, rank, dims, bytes, free_segment, s, out_tensor);
    }
    if (status)
        free_segment(s);
    return status;
}

/* Returns 0 or an errno value. */
static int fix_size(int descriptor, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return EFBIG; /* Trying would raise SIGXFSZ. */
    bool is_fixed = ftruncate(descriptor, (off_t)size) == 0 &&
                    fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    return is_fixed ? 0 : errno;
}

weir_status weir_tensor_create_shared(weir_dtype dtype, int rank, const int64_t *dims,
                                      weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    size_t size = 0;
    TRY(measure(dtype, rank, dims, &size));
    int descriptor = memfd_create("weir", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int error = descriptor < 0 ? errno : fix_size(descriptor, size);
    if (!error)
        return map_segment(descriptor, size, dtype, rank, dims, out_tensor);
    if (descriptor >= 0)
        close(descriptor);
    return status_from_errno(error, "cannot make %zu bytes of shared memory", size);
}

int weir_tensor_descriptor(const weir_tensor *tensor)
{
    return tensor && tensor->release == free_segment ? ((segment *)tensor->context)->descriptor
                                                     : -1;
}

weir_status weir_tensor_map_shared(int descriptor, weir_dtype dtype, int rank, const int64_t *dims,
                                   weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    size_t size = 0;
    TRY(measure(dtype, rank, dims, &size));
    int seals = fcntl(descriptor, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "descriptor %d is not a memfd that is sealed against shrinking",
                          descriptor);
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return status_from_errno(errno, "cannot measure the shared memory");
    if ((size_t)facts.st_size < size)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the tensor takes %zu bytes, but the shared memory has %zu", size,
                          (size_t)facts.st_size);
    int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return status_from_errno(errno, "cannot keep a descriptor of the shared memory");
    return map_segment(own, size, dtype, rank, dims, out_tensor);
}

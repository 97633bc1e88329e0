/* Points Weir at the stand-ins of this build. */
#include "tests/cuda/fixture.h"

#include <dlfcn.h>
#include <stdlib.h>

static const stand_in_controls *controls;

bool has_real_gpu(void)
{
    return getenv("WEIR_TEST_GPU");
}

int cuda_set_up(__attribute__((unused)) void **state)
{
    setenv("WEIR_CACHE", "off", true);
    if (has_real_gpu())
        return 0;
    setenv("WEIR_CUDA_DRIVER", STAND_IN_DRIVER, true);
    setenv("WEIR_NVRTC", STAND_IN_NVRTC, true);
    void *library = dlopen(STAND_IN_DRIVER, RTLD_NOW | RTLD_LOCAL);
    controls = library ? dlsym(library, "stand_in_table") : NULL;
    if (!controls)
        print_error("%s\n", dlerror());
    return controls ? 0 : -1;
}

const stand_in_controls *stand_in(void)
{
    if (has_real_gpu())
        skip();
    return controls;
}

int cuda_reset(__attribute__((unused)) void **state)
{
    if (controls)
        controls->reset();
    return 0;
}

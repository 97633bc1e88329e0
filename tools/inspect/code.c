/* Gives a kernel's code at each stage, generating it when it is first asked for. */
#include "codegen/cpu/machine_code.h"
#include "codegen/cuda/modules.h"
#include "tools/inspect/inspection.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool is_code_stage(const char *stage)
{
    static const char *const stages[] = {"kernel", "llvm", "assembly", "cuda", "ptx"};
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        if (is_word(stage, stages[i]))
            return true;
    return false;
}

static void free_images(void *images)
{
    free(((nvrtc_image *)images)[0].bytes);
    free(((nvrtc_image *)images)[1].bytes);
}

static weir_status compile_ptx(buffer *out, const cuda_target *target, const kir_kernel *kernel,
                               uint32_t number)
{
    nvrtc compiler;
    TRY(nvrtc_open(&compiler));
    buffer source = {.arena = out->arena};
    module_add_source(&source, kernel, number);
    nvrtc_image *images = ARENA_ARRAY(out->arena, nvrtc_image, 2);
    arena_defer(out->arena, free_images, images);
    TRY(nvrtc_compile(&compiler, source.bytes, target->architectures[0], &images[0], &images[1]));
    buffer_printf(out, "%s", images[1].bytes);
    return NULL;
}

/* A module holds many kernels, each of which ends with a brace at the start of a line. */
static weir_status copy_ptx(buffer *out, const executable *e, uint32_t kernel)
{
    const char *entry =
        arena_printf(out->arena, ".entry %s(", e->strings + e->entries[kernel].symbol);
    for (size_t i = 0; i < e->rows[FORMAT_MODULES]; i++) {
        const format_module *module = &e->modules[i];
        if (module->kind != FORMAT_MODULE_PTX ||
            kernel - module->kernels.first >= module->kernels.count)
            continue;
        const char *text = (const char *)e->code + module->offset, *end = text + module->size;
        const char *start = memmem(text, module->size, entry, strlen(entry));
        const char *brace = start ? memmem(start, (size_t)(end - start), "\n}\n", 3) : NULL;
        if (brace) {
            buffer_printf(out, "%.*s", (int)(brace + 3 - start), start);
            return NULL;
        }
    }
    return status_new(WEIR_UNSUPPORTED, "the file holds no PTX for kernel %" PRIu32, kernel);
}

static weir_status generate(const weir_inspection *in, uint32_t number, const char *stage,
                            buffer *out)
{
    if (!in->tables)
        return copy_ptx(out, &in->e, number);
    const kir_kernel *kernel = &in->scheduled.kernels.items[number];
    any_target target = in->compilation.target;
    if (is_word(stage, "llvm"))
        return print_llvm_ir(out, target.cpu, kernel);
    if (is_word(stage, "assembly"))
        return print_assembly(out, target.cpu, kernel);
    if (is_word(stage, "ptx"))
        return compile_ptx(out, target.cuda, kernel, number);
    if (is_word(stage, "cuda"))
        module_add_source(out, kernel, number);
    else
        kir_print(out, kernel);
    return NULL;
}

weir_status code_at_stage(weir_inspection *in, int32_t kernel, const char *stage,
                          const char **out_text)
{
    char key[32];
    snprintf(key, sizeof key, "%s %" PRId32, stage, kernel);
    if ((*out_text = find_named(&in->code, key)))
        return NULL;
    buffer text = {.arena = arena_new(in->arena)};
    weir_status status = generate(in, (uint32_t)kernel, stage, &text);
    if (!status) {
        *out_text = arena_printf(in->arena, "%s", buffer_text(&text));
        map_put(in->arena, &in->code, key, strlen(key), *out_text);
    }
    arena_free(text.arena);
    return status;
}

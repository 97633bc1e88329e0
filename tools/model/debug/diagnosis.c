/* Keeps what a search found apart from its model, and writes that as a case for `weir test`. */
#include "tools/model/debug/diagnosis.h"

#include "ir/text.h"
#include "runtime/tensor.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char CASE_MARK[] = "# Cut out by weir debug.\n";

/* A copy, since the tensor may be over the caller's memory. */
static weir_feed keep(arena *a, const char *name, const weir_tensor *tensor)
{
    weir_tensor **copy = tensors_new(a, 1);
    weir_status status = weir_tensor_copy_to(tensor, "cpu", copy);
    weir_status_free(status);
    if (status)
        arena_exhausted();
    return (weir_feed){arena_printf(a, "%s", name), *copy};
}

/* A reference may be of another type than its tensor, which `weir test` would refuse. */
static const ir_graph *with_expected_types(const finding *f)
{
    ir_graph *g = f->exhibit.cut->graph;
    for (size_t i = 0; f->expected && i < g->outputs.count; i++)
        g->outputs.items[i].value = ir_cast(g, g->outputs.items[i].value, f->expected[i]->dtype);
    return g;
}

void diagnosis_fill(weir_diagnosis *d, const search *s)
{
    arena *a = d->arena;
    const finding *f = &s->finding;
    d->fault = f->fault;
    d->origin = arena_printf(a, "%s", f->fault ? f->origin : "");
    d->tensor = arena_printf(a, "%s", f->fault ? f->tensor : "");
    d->text = arena_printf(a, "%s%s", buffer_text(&f->text), buffer_text(&s->notes));
    if (!f->exhibit.cut || ir_failed(f->exhibit.cut->graph))
        return;
    const ir_graph *g = with_expected_types(f);
    if (ir_failed(g))
        return;
    d->model.arena = a;
    buffer_printf(&d->model, "%s", CASE_MARK);
    ir_print(&d->model, g, IR_PRINT_EXACT);
    for (size_t i = 0; i < g->inputs.count; i++)
        VEC_PUSH(a, &d->inputs, keep(a, g->inputs.items[i]->name, f->exhibit.feeds[i]));
    for (size_t i = 0; f->expected && i < g->outputs.count; i++)
        VEC_PUSH(a, &d->outputs, keep(a, g->outputs.items[i].name, f->expected[i]));
}

void weir_diagnosis_free(weir_diagnosis *diagnosis)
{
    if (diagnosis)
        arena_free(diagnosis->arena);
    free(diagnosis);
}

weir_fault weir_diagnosis_fault(const weir_diagnosis *diagnosis)
{
    return diagnosis->fault;
}

const char *weir_diagnosis_origin(const weir_diagnosis *diagnosis)
{
    return diagnosis->origin;
}

const char *weir_diagnosis_tensor(const weir_diagnosis *diagnosis)
{
    return diagnosis->tensor;
}

const char *weir_diagnosis_text(const weir_diagnosis *diagnosis)
{
    return diagnosis->text;
}

/* ---- Writing the case. No name from the model is part of any path. ------------------------- */

static void put_field(buffer *out, int number, int wire_type, uint64_t value)
{
    *buffer_extend(out, 1) = (char)(number << 3 | wire_type);
    for (; value >= 0x80; value >>= 7)
        *buffer_extend(out, 1) = (char)(value | 0x80);
    *buffer_extend(out, 1) = (char)value;
}

/* As an ONNX TensorProto, which packs elements of under 8 bits. */
static weir_status write_tensor(arena *a, const char *path, const weir_feed *feed)
{
    enum { DIMS = 1, TYPE = 2, NAME = 8, RAW_DATA = 9, NUMBER = 0, BYTES = 2 };
    const weir_tensor *tensor = feed->tensor;
    const uint8_t *data = tensor->data;
    size_t size = tensor->byte_count, bits = (size_t)dtype_bits(tensor->dtype);
    if (bits < 8) {
        uint8_t *packed = ARENA_ARRAY(a, uint8_t, size);
        for (size_t bit = 0; bit < size * bits; bit++)
            packed[bit / 8] |= (uint8_t)((data[bit / bits] >> bit % bits & 1) << bit % 8);
        data = packed;
        size = (size * bits + 7) / 8;
    }
    buffer head = {.arena = a};
    for (int axis = 0; axis < tensor->rank; axis++)
        put_field(&head, DIMS, NUMBER, (uint64_t)tensor->dims[axis]);
    put_field(&head, TYPE, NUMBER, tensor->dtype);
    put_field(&head, NAME, BYTES, strlen(feed->name));
    buffer_append(&head, feed->name, strlen(feed->name));
    put_field(&head, RAW_DATA, BYTES, size);
    return files_replace(&(file_contents){path, {{head.bytes, head.size}, {data, size}}}, 1);
}

/* Also removes any more that an earlier case had. */
static weir_status write_tensors(arena *a, const char *stem, const weir_feed *feeds, size_t count)
{
    for (size_t i = 0;; i++) {
        const char *path = arena_printf(a, "%s_%zu.pb", stem, i);
        if (i < count)
            TRY(write_tensor(a, path, &feeds[i]));
        else if (unlink(path) != 0)
            return NULL;
    }
}

static weir_status check_empty(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder && errno != ENOTDIR)
        return status_from_errno(errno, "cannot list %s", path);
    bool is_empty = folder != NULL;
    errno = 0;
    for (const struct dirent *entry; is_empty && (entry = readdir(folder));)
        is_empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
    int error = errno;
    if (folder)
        closedir(folder);
    if (error)
        return status_from_errno(error, "cannot list %s", path);
    return is_empty ? NULL
                    : status_new(WEIR_INVALID_ARGUMENT,
                                 "%s is neither an empty folder nor an earlier case", path);
}

static weir_status check_replaceable(const char *folder, const char *model_path)
{
    struct stat info;
    mapping file = {0};
    if (stat(model_path, &info) == 0 && S_ISREG(info.st_mode))
        TRY(mapping_open(model_path, &file));
    bool is_case =
        file.size >= sizeof CASE_MARK && !memcmp(file.bytes, CASE_MARK, sizeof CASE_MARK - 1);
    mapping_close(&file);
    return is_case ? NULL : check_empty(folder);
}

static weir_status make_folder(const char *path)
{
    return mkdir(path, 0777) == 0 || errno == EEXIST
               ? NULL
               : status_from_errno(errno, "cannot make the folder %s", path);
}

typedef struct writing {
    const weir_diagnosis *d;
    const char *folder;
    arena *arena;
} writing;

static weir_status write_case(void *context)
{
    const writing *w = context;
    const weir_diagnosis *d = w->d;
    arena *a = w->arena;
    const char *model = arena_printf(a, "%s/model.txt", w->folder);
    const char *data = arena_printf(a, "%s/test_data_set_0", w->folder);
    TRY(make_folder(w->folder));
    TRY(check_replaceable(w->folder, model));
    TRY(file_replace(model, d->model.bytes, d->model.size));
    TRY(make_folder(data));
    TRY(write_tensors(a, arena_printf(a, "%s/input", data), d->inputs.items, d->inputs.count));
    return write_tensors(a, arena_printf(a, "%s/output", data), d->outputs.items, d->outputs.count);
}

weir_status weir_diagnosis_cut(const weir_diagnosis *diagnosis, const char *folder)
{
    if (!diagnosis || !folder)
        return missing_argument(diagnosis ? "folder" : "diagnosis");
    if (!diagnosis->model.size)
        return status_new(WEIR_INVALID_ARGUMENT, "there is nothing to cut out: %s",
                          diagnosis->fault ? "no part of the model shows the fault by itself"
                                           : "no fault was found");
    writing w = {diagnosis, folder, arena_new_root()};
    weir_status status = w.arena ? arena_guard(write_case, &w) : status_out_of_memory();
    arena_free(w.arena);
    return status;
}

/* Reads sequences and optionals, and turns them into the tensors of their ports and back. */
#include "tools/weir/values.h"

#include "frontend/onnx/tensor.h"
#include "frontend/protobuf.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <stdlib.h>
#include <string.h>

/* ---- Reading ------------------------------------------------------------------------------ */

/* SequenceProto and OptionalProto number their fields alike. */
enum { NAME = 1, ELEMENT_KIND = 2, TENSOR = 3, SPARSE = 4, SEQUENCE = 5, OPTIONAL = 7 };

static weir_status read_tensor(arena *a, pb_cursor bytes, port_value *v)
{
    weir_tensor *tensor;
    char *name;
    TRY(onnx_read_tensor(pb_data(&bytes), pb_size(&bytes), &tensor, &name));
    free(name);
    keep_tensor(a, tensor);
    VEC_PUSH(a, &v->tensors, tensor);
    return NULL;
}

static weir_status read_container(arena *a, pb_cursor message, bool is_optional, port_value *v)
{
    const char *kind = is_optional ? "optional" : "sequence";
    bool is_outermost = !v->name;
    v->is_absent = is_optional;
    for (pb_field f; pb_next(&message, &f);) {
        bool is_content = f.number == (is_optional && v->is_sequence ? SEQUENCE : TENSOR);
        if (f.wire != (f.number == ELEMENT_KIND ? PB_VARINT : PB_BYTES) || f.number > OPTIONAL)
            return BAD_FILE("the model has an ONNX %s here, but the file holds none", kind);
        if (f.number > ELEMENT_KIND && (!is_content || (is_optional && !v->is_absent)))
            return BAD_FILE("the %s holds something other than the model's does", kind);
        pb_cursor bytes = f.payload;
        if (f.number == NAME && is_outermost && pb_size(&bytes))
            v->name = arena_printf(a, "%.*s", (int)min_i64((int64_t)pb_size(&bytes), INT32_MAX),
                                   (const char *)pb_data(&bytes));
        if (!is_content)
            continue;
        v->is_absent = false;
        TRY(f.number == TENSOR ? read_tensor(a, bytes, v)
                               : read_container(a, pb_message(&f), false, v));
    }
    return NULL;
}

weir_status value_read(arena *a, const char *path, const port_group *group, port_value *out_value)
{
    *out_value = (port_value){.file = path, .is_sequence = group->shapes};
    if (!group->shapes && !(group->present && ends_with(path, ".pb"))) {
        array_list held = {0};
        TRY(arrays_read(a, path, &held));
        if (held.count != 1)
            return BAD_FILE("%s does not hold exactly one tensor", path);
        out_value->name = held.items[0].name;
        VEC_PUSH(a, &out_value->tensors, held.items[0].tensor);
        return NULL;
    }
    mapping file;
    TRY(map_file(a, path, &file));
    pb_source source = {.bytes = file.bytes, .size = file.size};
    weir_status status = read_container(a, pb_open(&source), group->present, out_value);
    if (source.error) {
        weir_status_free(status);
        status = source.error;
    }
    return status_context(status, "in %s", path);
}

/* ---- Packing ------------------------------------------------------------------------------ */

static weir_status add_zeros(arena *a, const port_value *v, const port_info *p,
                             const array_type *type, array_list *arrays, char **out_data)
{
    weir_tensor *tensor;
    TRY(weir_tensor_create(type->dtype, type->rank, type->dims, &tensor));
    keep_tensor(a, tensor);
    VEC_PUSH(a, arrays, (array){p->name, v->file, tensor});
    *out_data = memset(weir_tensor_data(tensor), 0, weir_tensor_byte_count(tensor));
    return NULL;
}

/* The least that fits the port. */
static array_type smallest_type(const port_info *p)
{
    array_type type = {.dtype = p->dtype, .rank = (int)max_i64(p->rank, 0)};
    for (int axis = 0; axis < type.rank; axis++)
        type.dims[axis] = max_i64(p->dims[axis].size, 0);
    return type;
}

static weir_status pack_sequence(arena *a, const port_value *v, const port_group *group,
                                 array_list *arrays)
{
    array_type flat = {.dtype = group->elements->dtype, .rank = 1};
    array_type table = {WEIR_I64, 2, {(int64_t)v->tensors.count}};
    table.dims[1] = smallest_type(group->shapes).dims[1];
    for (size_t i = 0; i < v->tensors.count; i++) {
        const weir_tensor *tensor = v->tensors.items[i];
        if (weir_tensor_dtype(tensor) != flat.dtype)
            return BAD_FILE("tensor %zu of sequence %s is %s, but the model takes %s\n  in %s", i,
                            quote_name(a, group->elements->name), quote_type(a, tensor),
                            weir_dtype_name(flat.dtype), v->file);
        flat.dims[0] += (int64_t)element_count(tensor);
        table.dims[1] = max_i64(table.dims[1], weir_tensor_rank(tensor));
    }
    char *elements, *shapes;
    TRY(add_zeros(a, v, group->elements, &flat, arrays, &elements));
    TRY(add_zeros(a, v, group->shapes, &table, arrays, &shapes));
    int64_t *size = (int64_t *)shapes;
    for (size_t i = 0; i < v->tensors.count; i++) {
        const weir_tensor *tensor = v->tensors.items[i];
        elements = mempcpy(elements, weir_tensor_data(tensor), weir_tensor_byte_count(tensor));
        for (int axis = 0; axis < table.dims[1]; axis++)
            *size++ = axis < weir_tensor_rank(tensor) ? weir_tensor_dims(tensor)[axis] : -1;
    }
    return NULL;
}

weir_status value_pack(arena *a, const port_value *v, const port_group *group, array_list *arrays)
{
    char *data;
    array_type smallest = smallest_type(group->elements);
    if (group->shapes)
        TRY(pack_sequence(a, v, group, arrays));
    else if (!v->tensors.count)
        TRY(add_zeros(a, v, group->elements, &smallest, arrays, &data));
    else
        VEC_PUSH(a, arrays, (array){group->elements->name, v->file, v->tensors.items[0]});
    if (group->present) {
        TRY(add_zeros(a, v, group->present, &(array_type){.dtype = WEIR_BOOL}, arrays, &data));
        *data = (char)!v->is_absent;
    }
    return NULL;
}

/* ---- Unpacking ---------------------------------------------------------------------------- */

static weir_status unpack_sequence(arena *a, const weir_tensor *flat, const weir_tensor *table,
                                   port_value *v)
{
    if (weir_tensor_dtype(table) != WEIR_I64 || weir_tensor_rank(table) != 2)
        return BAD_FILE("the shapes of sequence %s are not a table", quote_name(a, v->name));
    const int64_t *row = weir_tensor_data(table);
    int64_t length = weir_tensor_dims(table)[0], width = weir_tensor_dims(table)[1];
    size_t used = 0, total = weir_tensor_byte_count(flat);
    for (int64_t i = 0; i < length; i++, row += width) {
        array_type type = {.dtype = weir_tensor_dtype(flat)};
        for (int axis = 0; axis < width && row[axis] >= 0; axis++)
            TRY(array_type_add_axis(&type, row[axis]));
        size_t size = array_type_byte_count(&type);
        weir_tensor *tensor;
        TRY(tensor_from_bytes(a, &type, (const char *)weir_tensor_data(flat) + used,
                              size < total - used ? size : total - used, &tensor));
        VEC_PUSH(a, &v->tensors, tensor);
        used += size;
    }
    return NULL;
}

weir_status values_unpack(arena *a, const port_list *ports, const array_list *arrays,
                          value_list *out_values)
{
    *out_values = (value_list){0};
    group_list groups = group_ports(a, ports);
    for (const port_group *g = groups.items; g < groups.items + groups.count; g++) {
        const array *first = &arrays->items[g->elements - ports->items];
        const weir_tensor *flag = g->present ? first[g->present - g->elements].tensor : NULL;
        port_value v = {.name = first->name, .is_sequence = g->shapes};
        v.is_absent = flag && element_count(flag) && element_value(flag, 0) == 0;
        if (!v.is_absent && v.is_sequence)
            TRY(unpack_sequence(a, first->tensor, first[1].tensor, &v));
        else if (!v.is_absent)
            VEC_PUSH(a, &v.tensors, first->tensor);
        VEC_PUSH(a, out_values, v);
    }
    return NULL;
}

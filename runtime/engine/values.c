/* Reads and replaces the value of a variable, for a thread whose access to it is granted. */
#include "runtime/engine/internal.h"
#include "runtime/loaded.h"

#include <string.h>

weir_status access_check_read(const tensor_access *a)
{
    weir_status error = followed_version(a)->error;
    if (error)
        return status_copy(error);
    if (!a->variable->value)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the variable has no value: nothing has written it");
    return NULL;
}

weir_status variable_take_value(const weir_variable *variable, weir_tensor **out_value)
{
    weir_tensor *value = variable->value;
    if (variable->is_in_place) {
        TRY(weir_tensor_create(value->dtype, value->rank, value->dims, out_value));
        memcpy((*out_value)->data, value->data, value->byte_count);
    } else {
        weir_tensor_retain(value);
        *out_value = value;
    }
    return NULL;
}

weir_status variable_check_write(const weir_variable *variable, const weir_tensor *value)
{
    if (!variable->is_in_place)
        return NULL;
    if (value->device != DEVICE_CPU)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "cannot write a tensor on %s to a variable whose memory is on the CPU",
                          device_name(value->device));
    const weir_tensor *memory = variable->value;
    if (value->dtype == memory->dtype && value->rank == memory->rank &&
        memcmp(value->dims, memory->dims, (size_t)value->rank * sizeof *value->dims) == 0)
        return NULL;
    type_text found = describe_tensor(value), wanted = describe_tensor(memory);
    return status_new(WEIR_INVALID_ARGUMENT, "cannot write %s to a variable whose memory is %s",
                      found.text, wanted.text);
}

void variable_put_value(weir_variable *variable, weir_tensor *value, tensor_cache *cache)
{
    weir_tensor *old = variable->value;
    if (variable->is_in_place) {
        memmove(old->data, value->data, value->byte_count);
        return;
    }
    /* Before the old one goes, so that the child of a fork finds one or the other. */
    variable->value = value;
    tensor_cache_trade(cache, value, old);
}

/* A temporary folder that a test works in. */
#ifndef WEIR_TESTS_RUNTIME_FOLDER_H
#define WEIR_TESTS_RUNTIME_FOLDER_H

#include <stdbool.h>
#include <stddef.h>

/* A cmocka set-up and tear-down: make a new folder the current one, and remove it whole. */
int folder_enter(void **state);
int folder_leave(void **state);

#define TEST_IN_FOLDER(name) cmocka_unit_test_setup_teardown(name, folder_enter, folder_leave)

/* Of the current folder. */
int folder_count(void);
bool folder_has_unnamed_files(void);

/* With all that is in it. Returns 0 on success. */
int folder_remove(const char *path);

/* Makes the folders on the path too. */
void folder_write(const char *path, const void *bytes, size_t size);

#endif

/* The CPU quota of this machine. */
#ifndef WEIR_RUNTIME_HOST_H
#define WEIR_RUNTIME_HOST_H

/* The CPUs, rounded up, that the tightest cgroup around this process allows; INT_MAX if none sets
 * a quota. `root` is put before every path, and is "" outside tests. */
int host_cpu_quota(const char *root);

#endif

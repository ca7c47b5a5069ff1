/* Preloaded into every process of the harness. Makes one chosen process fail, die or pause at its
 * Nth change to a file under $FAULT_ROOT. The harness gives orders through the file $FAULT_ORDERS.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { IO_ERROR, NO_SPACE, KILL, PAUSE };

/* `failures` calls fail, from number `at` on. */
static volatile struct { int pid, action, at, failures, calls, struck; } *orders;
static const char *root;

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("FAULT_ORDERS");
    int file = path ? open(path, O_RDWR) : -1;
    if (file < 0) return;
    root = getenv("FAULT_ROOT");
    orders = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static int is_chosen(void) { return orders && orders->pid && orders->pid == getpid(); }

static int is_due(const char *path) {
    if (!is_chosen() || strncmp(path, root, strlen(root))) return 0;
    int past = orders->calls++ - orders->at;
    return past >= 0 && past < orders->failures;
}

static int is_due_on(int file) {
    char link[32], path[4096] = "";
    if (!is_chosen()) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && is_due(path);
}

/* Whether the call must fail. */
static int strike(void) {
    int action = orders->action;
    orders->struck = 1;
    if (action == KILL || action == PAUSE) {
        raise(action == KILL ? SIGKILL : SIGSTOP);
        return 0;
    }
    errno = action == NO_SPACE ? ENOSPC : EIO;
    return 1;
}

#define WRAP(type, name, parameters, arguments, due, first)  \
    type name parameters {                                   \
        static type(*real) parameters;                       \
        if (!real) real = dlsym(RTLD_NEXT, #name);           \
        if (due) {                                           \
            first;                                           \
            if (strike()) return -1;                         \
        }                                                    \
        return real arguments;                               \
    }

/* A process that is killed in a write leaves half of it. */
#define TORN(...) if (orders->action == KILL) real(__VA_ARGS__)

WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), is_due_on(f), TORN(f, b, n / 2))
WRAP(ssize_t, pwrite64, (int f, const void *b, size_t n, off64_t at), (f, b, n, at), is_due_on(f),
     TORN(f, b, n / 2, at))
WRAP(int, fsync, (int f), (f), is_due_on(f), )
WRAP(int, fdatasync, (int f), (f), is_due_on(f), )
WRAP(int, ftruncate64, (int f, off64_t n), (f, n), is_due_on(f), )
WRAP(int, rename, (const char *a, const char *b), (a, b), is_due(b), )
WRAP(int, link, (const char *a, const char *b), (a, b), is_due(b), )
WRAP(int, unlink, (const char *a), (a), is_due(a), )
WRAP(int, mkdir, (const char *a, mode_t mode), (a, mode), is_due(a), )

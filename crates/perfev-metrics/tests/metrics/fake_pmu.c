/* Preloaded into perf, so that every event opens and counts a number made from its code.
 * `made_up_count` in oracle.rs is the same function. The command takes exactly two seconds.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MOST 16384

static struct { int is_open, leader; uint64_t count, format; } events[MOST];

long syscall(long number, ...)
{
    long a[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(list, long);
    va_end(list);
    if (number != SYS_perf_event_open)
        return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a[0], a[1], a[2], a[3], a[4], a[5]);

    struct perf_event_attr *attr = (void *)a[0];
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fd >= MOST)
        return -1;
    uint64_t code = attr->config * 31 + attr->config1 * 7 + attr->exclude_user * 3 + attr->exclude_kernel;
    events[fd].is_open = 1;
    events[fd].leader = (int)a[3] < 0 ? fd : (int)a[3];
    events[fd].count = 1000000 + (code * 0x9e3779b97f4a7c15 >> 40);
    events[fd].format = attr->read_format;
    return fd;
}

static int has_ended;

pid_t wait4(pid_t pid, int *status, int options, void *usage)
{
    has_ended = 1;
    return ((pid_t(*)(pid_t, int *, int, void *))dlsym(RTLD_NEXT, "wait4"))(pid, status, options, usage);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){.tv_sec = 1 + 2 * has_ended};
    return 0;
}

static int is_event(int fd)
{
    return fd >= 0 && fd < MOST && events[fd].is_open;
}

int close(int fd)
{
    if (is_event(fd))
        events[fd].is_open = 0;
    return ((int (*)(int))dlsym(RTLD_NEXT, "close"))(fd);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    if (!is_event(fd))
        return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
    if (request == PERF_EVENT_IOC_ID)
        *(uint64_t *)argument = fd;
    return 0;
}

ssize_t read(int fd, void *buffer, size_t size)
{
    if (!is_event(fd))
        return ((ssize_t(*)(int, void *, size_t))dlsym(RTLD_NEXT, "read"))(fd, buffer, size);
    uint64_t words[512] = {events[fd].count, 1000, 1000, fd}, format = events[fd].format;
    if (format & PERF_FORMAT_GROUP) {
        int at = 3;
        words[0] = 0;
        for (int member = 0; member < MOST && at < 500; member++) {
            if (!is_event(member) || events[member].leader != fd)
                continue;
            words[0]++;
            words[at++] = events[member].count;
            if (format & PERF_FORMAT_ID)
                words[at++] = member;
        }
    }
    size = size < sizeof words ? size : sizeof words;
    memcpy(buffer, words, size);
    return size;
}

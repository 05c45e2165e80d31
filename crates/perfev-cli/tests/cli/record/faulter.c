/* Takes 60 page faults in touch() under heavy(), and 20 under light().
 * Usage: faulter alone|thread|fork [wait]. With `wait` it begins once the named pipe `go` is opened,
 * and then opens `done`. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static long page;

__attribute__((noinline)) void touch(int pages) {
    volatile char *memory = mmap(0, pages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
    while (pages--) memory[pages * page] = 1;
}

__attribute__((noinline)) void heavy(void) { touch(60); }
__attribute__((noinline)) void light(void) { touch(20); }

/* The first calls after a fork fault on code and on the stack. That is no fault in touch(). */
__attribute__((noinline)) void warm(void) {
    volatile char stack[16384];
    for (int i = 0; i < sizeof stack; i += 256) stack[i] = ((volatile char *)touch)[i / 256] + page;
    madvise(mmap(0, page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), page, MADV_NOHUGEPAGE);
}

__attribute__((noinline)) void *work(void *unused) {
    warm();
    heavy();
    light();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    page = sysconf(_SC_PAGESIZE);
    if (argc > 2) write(1, "\n", 1), open("go", O_RDONLY);
    if (!strcmp(argv[1], "alone")) work(0);
    else if (!strcmp(argv[1], "thread")) pthread_create(&thread, 0, work, 0), pthread_join(thread, 0);
    else if (fork() == 0) work(0), _exit(0);
    else wait(0);
    if (argc > 2) open("done", O_WRONLY);
    return 0;
}

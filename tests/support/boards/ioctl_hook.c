/* An LD_PRELOAD library that forwards every V4L2 ioctl to a callback that the test installs. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/ioctl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns 0 on success, or an errno value. */
int (*v4l2_hook)(int descriptor, unsigned request, void *argument);

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (!v4l2_hook || _IOC_TYPE(request) != 'V')
        return syscall(SYS_ioctl, descriptor, request, argument);
    int error = v4l2_hook(descriptor, request, argument);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

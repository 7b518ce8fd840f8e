/* A QEMU plugin that prints the guest's instruction count at each getppid(). See instructions.py. */
#include <stdint.h>
#include <stdio.h>

size_t qemu_plugin_tb_n_insns(void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void *callback, int flags, size_t value);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void *callback);

int qemu_plugin_version = 4;
static uint64_t instruction_count;
enum { GETPPID = 173 };

static void on_block_executed(unsigned cpu, size_t block_size) {
    instruction_count += block_size;
}

static void on_block_translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_block_executed, 0, qemu_plugin_tb_n_insns(block));
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t syscall_number) {
    if (syscall_number == GETPPID) dprintf(1, "%lu\n", instruction_count);
}

int qemu_plugin_install(uint64_t id, void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_block_translated);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    return 0;
}

// The part of faulty-disk.ts that runs inside a node, loaded with LD_PRELOAD. It acts on files whose path begins with
// $FAULTY_DISK_PREFIX, and keeps its own files in the folder $FAULTY_DISK_STATE:
//
//   control       the struct below, which the tool writes and this library maps
//   INODE.synced  what the file held when it was last synced
//   INODE.link    a hard link to the file, so that its inode number is not reused while the copy exists
//
// Copying at each sync means that writes need no tracking. That matters because LevelDB writes through stdio, whose
// system calls a preloaded library cannot see.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// An optimised build would otherwise define fwrite_unlocked as a macro, and this file could not replace it.
#undef fwrite_unlocked

// Finds the C library's own version of a function that this file replaces.
#define REAL(name)                                        \
  ({                                                      \
    static __typeof__(name) *real;                        \
    if (real == NULL) real = dlsym(RTLD_NEXT, #name);     \
    real;                                                 \
  })

enum { CHUNK_BYTES = 64 * 1024, STALL_POLL_US = 1000 };

static volatile struct control {
  unsigned char write_errno;  // Unless 0, writes fail with it.
  unsigned char sync_errno;   // Unless 0, syncs fail with it.
  unsigned char once;         // Unless 0, the first failure is the only one.
  unsigned char stall_syncs;  // Unless 0, syncs do not complete.
} *control;

static const char *prefix, *state;

// Aborts the process with a message if this library itself fails, since a silent failure would look like a lost write.
static void require(int holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "faulty-disk: cannot %s: %s\n", what, strerror(errno));
  abort();
}

__attribute__((constructor)) static void start(void) {
  prefix = getenv("FAULTY_DISK_PREFIX");
  state = getenv("FAULTY_DISK_STATE");
  require(prefix != NULL && state != NULL, "find its environment variables");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/control", state);
  int fd = open(path, O_RDWR | O_CLOEXEC);
  require(fd >= 0, "open the control file");
  void *mapped = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  require(mapped != MAP_FAILED, "map the control file");
  close(fd);
  control = mapped;
}

// Returns whether the descriptor refers to a file on the faulty disk, and stores the file's path in `path`.
static int is_on_disk(int fd, char path[PATH_MAX]) {
  char name[32];
  snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(name, path, PATH_MAX - 1);
  if (length < 0) return 0;
  path[length] = '\0';
  return strncmp(path, prefix, strlen(prefix)) == 0;
}

// Returns the error with which this call must fail, or 0 if the call should succeed.
static int take_error(volatile unsigned char *setting, int fd) {
  char path[PATH_MAX];
  int error = *setting;
  if (error == 0 || !is_on_disk(fd, path)) return 0;
  if (control->once) *setting = 0;
  return error;
}

static int write_error(int fd) { return control == NULL ? 0 : take_error(&control->write_errno, fd); }

static int fail_with(int error) {
  errno = error;
  return -1;
}

// Brings the synced copy up to date by writing only the chunks that differ. If the process is killed midway, the copy
// looks like the result of an interrupted sync.
static void update_copy(int file, int copy) {
  static char now[CHUNK_BYTES], before[CHUNK_BYTES];
  off_t offset = 0;
  for (ssize_t count; (count = pread(file, now, CHUNK_BYTES, offset)) != 0; offset += count) {
    require(count > 0, "read a file");
    if (pread(copy, before, count, offset) == count && memcmp(now, before, count) == 0) continue;
    require(REAL(pwrite64)(copy, now, count, offset) == count, "write a copy");
  }
  require(ftruncate(copy, offset) == 0, "truncate a copy");
}

static void record_sync(const char *path) {
  static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;
  // The file is opened again because LevelDB's descriptors are not readable. A deleted file needs no copy.
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0 && errno == ENOENT) return;
  struct stat status;
  require(file >= 0 && fstat(file, &status) == 0, "open a file");
  if (S_ISREG(status.st_mode)) {
    char name[PATH_MAX];
    pthread_mutex_lock(&copying);
    snprintf(name, sizeof name, "%s/%llu.link", state, (unsigned long long)status.st_ino);
    int is_new = link(path, name) == 0;
    require(is_new || errno == EEXIST || errno == ENOENT, "link a file");
    snprintf(name, sizeof name, "%s/%llu.synced", state, (unsigned long long)status.st_ino);
    int copy = open(name, O_RDWR | O_CREAT | O_CLOEXEC | (is_new ? O_TRUNC : 0), 0600);
    require(copy >= 0, "open a copy");
    update_copy(file, copy);
    close(copy);
    pthread_mutex_unlock(&copying);
  }
  close(file);
}

static int sync_file(int fd, int (*real_sync)(int)) {
  char path[PATH_MAX];
  if (control == NULL || !is_on_disk(fd, path)) return real_sync(fd);
  while (control->stall_syncs) usleep(STALL_POLL_US);
  int error = take_error(&control->sync_errno, fd);
  if (error != 0) return fail_with(error);
  record_sync(path);
  return real_sync(fd);
}

int fsync(int fd) { return sync_file(fd, REAL(fsync)); }

int fdatasync(int fd) { return sync_file(fd, REAL(fdatasync)); }

// Node writes files through write and pwrite64. A failing write stores its first half, as when a disk fills up midway.

ssize_t write(int fd, const void *bytes, size_t count) {
  int error = write_error(fd);
  ssize_t written = REAL(write)(fd, bytes, error == 0 ? count : count / 2);
  return error == 0 ? written : fail_with(error);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
  int error = write_error(fd);
  ssize_t written = REAL(pwrite64)(fd, bytes, error == 0 ? count : count / 2, offset);
  return error == 0 ? written : fail_with(error);
}

// LevelDB writes its logs, tables and manifest through fwrite_unlocked and fflush_unlocked.

size_t fwrite_unlocked(const void *items, size_t size, size_t count, FILE *stream) {
  int error = write_error(fileno_unlocked(stream));
  size_t written = REAL(fwrite_unlocked)(items, size, error == 0 ? count : count / 2, stream);
  if (error != 0) errno = error;
  return written;
}

int fflush_unlocked(FILE *stream) {
  int error = stream == NULL ? 0 : write_error(fileno_unlocked(stream));
  if (error == 0) return REAL(fflush_unlocked)(stream);
  // The C library also discards its buffer when it cannot write it.
  __fpurge(stream);
  return fail_with(error);
}

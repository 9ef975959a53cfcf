#include "jail/kernel/quota.h"

#include <errno.h>
#include <linux/dqblk_xfs.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PROJECT_NOTE "trusted.stockade.project"

// Administrators count their projects up from 1, so ours are far from there.
enum { FIRST_PROJECT = 1 << 30, PICKS = 100 };

static int control(int folder, unsigned command, uint32_t id, void *data) {
    return (int)syscall(SYS_quotactl_fd, folder, QCMD(command, PRJQUOTA), id, data);
}

// XFS has no entry for a project that was never used.
static int read_entry(const Project *project, struct if_dqblk *entry) {
    *entry = (struct if_dqblk){0};
    return control(project->folder, Q_GETQUOTA, project->id, entry) < 0 && errno != ENOENT ? -1 : 0;
}

const char *quota_lack(int folder) {
    struct fs_quota_statv state = {.qs_version = FS_QSTATV_VERSION1};
    struct if_dqblk entry;
    if (geteuid() != 0)
        return "only root can set one";
    if (control(folder, Q_XGETQSTATV, 0, &state) < 0 || !(state.qs_flags & FS_QUOTA_PDQ_ENFD))
        return "the state folder's file system is not mounted with prjquota";
    if (read_entry(&(Project){folder, FIRST_PROJECT}, &entry) < 0)
        return "this root lacks the power to set one";
    return NULL;
}

static bool read_note(Project *project) {
    return fgetxattr(project->folder, PROJECT_NOTE, &project->id, sizeof project->id) ==
               sizeof project->id &&
           project->id >= FIRST_PROJECT;
}

int quota_claim(int folder, Project *project, Error *err) {
    *project = (Project){.folder = folder};
    if (read_note(project))
        return 0;
    for (int pick = 0; pick < PICKS; pick++) {
        struct if_dqblk entry;
        if (getrandom(&project->id, sizeof project->id, 0) != sizeof project->id)
            return fail_errno(err, "cannot choose a project for the disk quota");
        project->id = FIRST_PROJECT + project->id % FIRST_PROJECT;
        if (read_entry(project, &entry) < 0)
            return fail_errno(err, "cannot read the quota of project %u", project->id);
        if (entry.dqb_curinodes || entry.dqb_bhardlimit || entry.dqb_bsoftlimit)
            continue;
        return fsetxattr(folder, PROJECT_NOTE, &project->id, sizeof project->id, 0) < 0
                   ? fail_errno(err, "cannot note the project of the disk quota")
                   : 0;
    }
    return fail(err, EBUSY, "there is no unused project for the disk quota");
}

void quota_release(int folder) {
    Project project = {.folder = folder};
    if (read_note(&project))
        (void)!quota_set(&project, (QuotaFigures){0});
}

int quota_usage(const Project *project, QuotaFigures *used) {
    struct if_dqblk entry;
    if (read_entry(project, &entry) < 0)
        return -1;
    *used = (QuotaFigures){entry.dqb_curspace, entry.dqb_curinodes};
    return 0;
}

// XFS's struct xfs_fs_eofblocks, which the kernel's headers for programs lack.
typedef struct {
    uint32_t version, flags, uid, gid, project;
    uint32_t unused[27];
} TrimRequest;

void quota_trim(const Project *project) {
    // Unless it may wait, XFS passes over each file that has unwritten data.
    enum { MAY_WAIT = 1 << 0, BY_PROJECT = 1 << 3 };
    TrimRequest request = {.version = 1, .flags = MAY_WAIT | BY_PROJECT, .project = project->id};
    (void)ioctl(project->folder, _IOR('X', 58, TrimRequest), &request);
}

int quota_set(const Project *project, QuotaFigures limits) {
    struct if_dqblk entry = {.dqb_bhardlimit = (limits.bytes + QIF_DQBLKSIZE - 1) / QIF_DQBLKSIZE,
                             .dqb_ihardlimit = limits.inodes,
                             .dqb_valid = QIF_LIMITS};
    return control(project->folder, Q_SETQUOTA, project->id, &entry);
}

package recovery

import "golang.org/x/sys/unix"

var networkFileSystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "nfs", unix.SMB_SUPER_MAGIC: "smb", unix.SMB2_SUPER_MAGIC: "smb", unix.CIFS_SUPER_MAGIC: "smb",
	unix.CEPH_SUPER_MAGIC: "ceph", unix.AFS_SUPER_MAGIC: "afs", unix.V9FS_MAGIC: "9p", 0x0bd00bd0: "lustre", 0x47504653: "gpfs",
}

// networkFileSystem names the file system of dir if it is a network's.
func networkFileSystem(dir string) string {
	var info unix.Statfs_t
	if unix.Statfs(dir, &info) != nil {
		return ""
	}
	return networkFileSystems[uint32(info.Type)]
}

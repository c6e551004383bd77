//go:build !linux

package harness

import "syscall"

// Only Linux has a parent-death signal.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}

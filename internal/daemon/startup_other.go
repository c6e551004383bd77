//go:build !linux

package daemon

func dropStartupCode() {}

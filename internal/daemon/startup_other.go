//go:build !linux

package daemon

func dropStartupPages() {}

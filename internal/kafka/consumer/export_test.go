package consumer

// RenewCommits does now what the committer does each hour.
func (m *Member) RenewCommits() { m.renewCommits() }

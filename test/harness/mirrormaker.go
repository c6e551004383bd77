package harness

import (
	"cmp"
	"fmt"
	"os/exec"
	"testing"
)

const mirrorMakerVersion = "4.3.1"

const mirrorMakerProperties = `clusters=primary,standby
primary.bootstrap.servers=%s
standby.bootstrap.servers=%s
primary->standby.enabled=true
primary->standby.topics=%s
replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy
sync.group.offsets.enabled=true
sync.group.offsets.interval.seconds=1
emit.checkpoints.interval.seconds=1
refresh.groups.interval.seconds=2
emit.heartbeats.enabled=false
sync.topic.acls.enabled=false
replication.factor=1
checkpoints.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
config.storage.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
offset.storage.partitions=1
status.storage.partitions=1
scheduled.rebalance.max.delay.ms=0
plugin.discovery=service_load
`

// StartMirrorMaker copies a topic under its own name, and every group's offsets in it, until the test ends.
// It returns before anything has been copied.
func StartMirrorMaker(t testing.TB, primary, standby *Broker, topic string) *Service {
	t.Helper()

	var service *Service
	Must(t, launch("mirrormaker", func(s *Service) error {
		service = s
		s.ready = func() error { return nil }

		jars, err := mavenJars("mirrormaker",
			"org.apache.kafka:connect-mirror:"+mirrorMakerVersion, "org.apache.kafka:connect-runtime:"+mirrorMakerVersion, jvmLogger)
		s.command = func() *exec.Cmd {
			return java(jars)(nil, "org.apache.kafka.connect.mirror.MirrorMaker", s.path("mm2.properties"))
		}

		return cmp.Or(err, s.write("mm2.properties", fmt.Sprintf(mirrorMakerProperties, primary.Addr, standby.Addr, topic)))
	}))

	closeWithTest(t, "MirrorMaker", service)

	return service
}

package harness_test

import (
	"os/exec"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestProcessReportsItsOutputAndHowItEnded(t *testing.T) {
	script := `trap 'echo drained; exit 3' TERM; echo up >&2; while :; do sleep 0.05; done`
	stopped, killed := harness.Start(t, exec.Command("sh", "-c", script)), harness.Start(t, exec.Command("sh", "-c", script))
	stopped.WaitLog(t, "up")
	equal(t, stopped.Stop(), 3)
	equal(t, []string{stopped.Stdout(), stopped.Logs()}, []string{"drained\n", "up\n"})
	killed.WaitLog(t, "up")
	killed.Kill()
	equal(t, killed.Wait(), -1)
	equal(t, killed.Stdout(), "")
}

func TestReservedPortsDoNotRepeat(t *testing.T) {
	// Among 400 draws that ignored earlier ones, a repeat would be all but certain.
	seen := map[string]bool{}
	for range 400 {
		seen[harness.FreeAddr(t)] = true
	}

	equal(t, len(seen), 400)
}

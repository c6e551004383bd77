package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// faultInterval is the mean time between the starts of faults. They overlap.
const faultInterval = 3500 * time.Millisecond

// fault breaks something, and returns once it has mended it.
type fault struct {
	name string
	// target keeps two faults from handling one thing at once.
	target *sync.Mutex
	run    func(*rand.Rand) error
}

func pause(r *rand.Rand, longest time.Duration) { time.Sleep(time.Duration(r.Int64N(int64(longest)))) }

func shuffled(r *rand.Rand, faults []fault) []fault {
	deck := slices.Clone(faults)
	r.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })

	return deck
}

// draw takes out the first fault whose target is free, and locks that.
func draw(deck *[]fault) (f fault, found bool) {
	i := slices.IndexFunc(*deck, func(f fault) bool { return f.target.TryLock() })
	if i < 0 {
		return fault{}, false
	}

	f = (*deck)[i]
	*deck = slices.Delete(*deck, i, i+1)

	return f, true
}

// injectFaults deals from a shuffled deck, so that every kind has its turn.
func (s *soak) injectFaults(ctx context.Context, all []fault) {
	r := rand.New(rand.NewPCG(*seed, 0))
	counts, total := map[string]int{}, 0
	var deck []fault

	var running sync.WaitGroup
	for pause(r, 2*faultInterval); ctx.Err() == nil; pause(r, 2*faultInterval) {
		if len(deck) == 0 {
			deck = shuffled(r, all)
		}

		// While the rest of the deck waits for its targets, any other fault keeps up the pace.
		f, found := draw(&deck)
		if !found {
			spare := shuffled(r, all)
			f, found = draw(&spare)
		}

		if !found {
			continue
		}

		own := rand.New(rand.NewPCG(r.Uint64(), 0))
		total++
		counts[f.name]++
		s.t.Logf("%s %s", time.Now().Format(time.TimeOnly), f.name)
		running.Go(func() {
			defer f.target.Unlock()

			if err := f.run(own); err != nil {
				s.t.Errorf("%s: %v", f.name, err)
			}
		})
	}

	running.Wait()
	s.t.Logf("%d faults in %s:", total, *duration)

	for _, name := range slices.Sorted(maps.Keys(counts)) {
		s.t.Logf("%5d %s", counts[name], name)
	}
}

func (s *soak) deck() []fault {
	var light []fault
	for i, in := range s.instances {
		light = append(light, s.instanceFaults(in, i > 0)...)
	}

	light = slices.Concat(light, linkFaults("Kafka", s.kafkaLink), linkFaults("ClickHouse", s.nativeLink, s.httpLink), linkFaults("S3", s.s3Link))
	light = append(light, s.newField())

	// Servers take long to start, and little flows meanwhile, so these are rare and take turns.
	servers, kafka, clickHouse := &s.servers, s.kafka.Server, s.db.Server
	restart := func(name string, end func(), start func() error) fault {
		return fault{name, servers, func(*rand.Rand) error {
			end()
			return start()
		}}
	}

	return append(slices.Repeat(light, 4),
		restart("kill -9 Kafka", kafka.Kill, kafka.Start), restart("restart Kafka", kafka.Stop, kafka.Start),
		restart("kill -9 ClickHouse", clickHouse.Kill, clickHouse.Start), restart("restart ClickHouse", clickHouse.Stop, clickHouse.Start),
		restart("kill -9 S3", s.s3.Kill, s.s3.Start),
		fault{"ALTER from outside", servers, func(*rand.Rand) error {
			return harness.Poll(func() error {
				s.reviveClickHouse()
				return clickHouse.Exec(s.db.Name, fmt.Sprintf("ALTER TABLE events ADD COLUMN IF NOT EXISTS f%d Nullable(Int64)", s.version.Load()+1))
			})
		}})
}

func (s *soak) newField() fault {
	return fault{"new field", new(sync.Mutex), func(*rand.Rand) error {
		s.version.Add(1)
		return nil
	}}
}

// watchClickHouse keeps the server running between faults. The engine that the harness embeds has been seen to exit by itself.
func (s *soak) watchClickHouse(ctx context.Context) {
	for ctx.Err() == nil {
		s.servers.Lock()
		s.reviveClickHouse()
		s.servers.Unlock()
		time.Sleep(2 * time.Second)
	}
}

func (s *soak) reviveClickHouse() {
	before := s.db.Server.PID()
	if err := s.db.Server.Start(); err != nil {
		s.t.Error(err)
	} else if s.db.Server.PID() != before {
		s.t.Logf("%s ClickHouse had exited by itself, and was started again", time.Now().Format(time.TimeOnly))
	}
}

func (s *soak) instanceFaults(in *instance, mayRestart bool) []fault {
	target := new(sync.Mutex)
	add := func(name string, run func(*rand.Rand) error) fault {
		return fault{name, target, func(r *rand.Rand) error {
			select {
			case <-in.process.Done():
				return errors.Join(fmt.Errorf("the instance had ended by itself; see %s", in.log.Name()), s.start(in))
			default:
				return run(r)
			}
		}}
	}

	freeze := add("SIGSTOP sinkd", func(r *rand.Rand) error {
		in.process.Signal(syscall.SIGSTOP)
		pause(r, 3*sessionTimeout)
		in.process.Signal(syscall.SIGCONT)

		return nil
	})

	if !mayRestart {
		return []fault{freeze}
	}

	kill := add("kill -9 sinkd", func(r *rand.Rand) error {
		in.process.Kill()
		pause(r, sessionTimeout)

		return s.start(in)
	})

	return []fault{freeze, kill, kill, add("SIGTERM sinkd", func(*rand.Rand) error {
		// During another fault it may give up on draining, and say so with its status.
		in.process.Stop()
		return s.start(in)
	})}
}

func linkFaults(server string, links ...*harness.Proxy) []fault {
	target := new(sync.Mutex)
	add := func(name string, begin func(*harness.Proxy, *rand.Rand)) fault {
		return fault{name + " " + server, target, func(r *rand.Rand) (err error) {
			for _, link := range links {
				begin(link, r)
			}

			time.Sleep(time.Second)
			pause(r, sessionTimeout)

			for _, link := range links {
				err = errors.Join(err, link.Heal())
			}

			return err
		}}
	}

	// Within a few requests, so that the fault falls on any step of one.
	const reach = 8 << 10

	loseReplies := add("lose replies from", func(p *harness.Proxy, r *rand.Rand) { p.DropRepliesAfter(r.Int64N(reach)) })

	return []fault{
		loseReplies, loseReplies,
		add("cut a request to", func(p *harness.Proxy, r *rand.Rand) { p.CutAfter(r.Int64N(reach)) }),
		add("stall or refuse connections to", func(p *harness.Proxy, r *rand.Rand) {
			if r.IntN(2) == 0 {
				p.Stall()
			} else {
				p.Refuse()
			}
		}),
	}
}

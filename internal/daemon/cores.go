package daemon

import (
	"runtime"
	"sync"
)

// decodingCores returns how many segments to decode at once, and gives the scheduler one processor more.
// It polls the network only when a processor is idle, or every 10 ms, so with all of them decoding
// each answer from Kafka or ClickHouse would wait that long.
var decodingCores = sync.OnceValue(func() int {
	cores := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(cores + 1)

	return cores
})

package daemon

import (
	"runtime"
	"sync"
)

// decodingCores returns how many segments to decode at once, and gives the scheduler one processor more.
// Go polls the network only when a processor is idle, or else every 10 ms. If all of them were decoding,
// each answer from Kafka or ClickHouse would wait that long.
var decodingCores = sync.OnceValue(func() int {
	cores := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(cores + 1)

	return cores
})

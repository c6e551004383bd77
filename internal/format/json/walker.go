package json

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// A stream of ever-new keys makes a walker forget what it has learnt when it passes this many bytes.
const (
	memoryForKeys = 2 << 20
	memoryPerKey  = 256
)

// Walker gives JSON documents to an appender. It remembers each key's
// appender, and guesses that a key is followed by the one that followed it last time.
type Walker struct {
	Scanner
	root   place
	memory int
}

// place is where in a document a value stands. A list's elements share one.
type place struct {
	// What the last object or list here was given to.
	target   batch.Appender
	verbatim batch.Verbatim

	keys  map[string]*key
	first *key
	// recent finds keys by their spelling, faster than keys does. It is made once a guess has been wrong.
	recent  *[256]*key
	element *place
	// head is nil except at the root of documents that have been picked from.
	head *headKeys
	// unstable is set when target takes keys as data, as a map does; their values then share element.
	unstable bool
}

// key is the name of a member that has been met at a place. Its size of 256 keeps what every value needs in two cache lines.
type key struct {
	next *key
	gate format.Gate
	spelling
	target
	// The way says which of these are set.
	doubtfulBits uint64
	usualText    usualTextOf
	usualJSON    usualJSONOf

	member batch.Appender
	place  place
}

// Walk implements format.Walker.
func (w *Walker) Walk(body []byte, into batch.Appender) error {
	start := Start(body)
	if At(body, start) != '{' {
		if err := w.checkWhole(body, start); err != nil {
			return err
		}
	}

	i, err := w.Value(body, start, into, 0)
	if err != nil || i == len(body) {
		return err
	}

	return End(body, i)
}

// checkWhole keeps a line of text from being judged by its start: "[INFO] up" is no list, and "null pointer" no tombstone.
func (w *Walker) checkWhole(body []byte, start int) error {
	end, err := w.Skip(body, start, 0)
	if err == nil {
		err = End(body, end)
	}

	if syntax, ok := errors.AsType[syntaxError](err); ok {
		return fmt.Errorf("the record is not JSON (%s); check the pipeline's format", string(syntax))
	}

	return err
}

// Value walks the value at data[i], which is inside depth objects and lists of a larger document.
func (w *Walker) Value(data []byte, i int, into batch.Appender, depth int) (next int, err error) {
	if w.memory > memoryForKeys {
		w.root, w.memory = place{}, 0
	}

	return w.value(data, i, into, &w.root, depth)
}

func (w *Walker) value(data []byte, i int, into batch.Appender, at *place, depth int) (next int, err error) {
	opening := At(data, i)
	if opening != '{' && opening != '[' {
		return w.Scalar(data, i, into)
	}

	if !format.IsSame(at.target, into) {
		at.retarget(into)
	}

	if at.verbatim != nil {
		irregular := w.irregular

		if next, err = w.Skip(data, i, depth); err != nil {
			return 0, err
		}

		// Text that other parsers would refuse is given value by value.
		if w.irregular == irregular {
			return next, at.verbatim.JSON(data[i:next])
		}
	}

	if opening == '{' {
		return w.object(data, i, into, at, depth)
	}

	return w.list(data, i, into, at, depth)
}

func (p *place) retarget(into batch.Appender) {
	p.target, p.unstable, p.first, p.recent, p.head = into, false, nil, nil, nil
	p.verbatim, _ = into.(batch.Verbatim)

	for _, k := range p.keys {
		k.member, k.next = nil, nil
	}
}

func (p *place) inner() *place {
	if p.element == nil {
		p.element = new(place)
	}

	return p.element
}

func (w *Walker) list(data []byte, i int, into batch.Appender, at *place, depth int) (int, error) {
	if err := into.BeginList(); err != nil {
		return 0, err
	}

	more, i, err := w.Enter(data, i, depth)
	for more {
		var element batch.Appender
		if element, err = into.Element(); err != nil {
			return 0, err
		}

		if At(data, i) != '"' {
			i, err = w.value(data, i, element, at.inner(), depth+1)
		} else if end := plainEnd(data, i+1); At(data, end) == '"' {
			i, err = end+1, element.Text(data[i+1:end])
		} else {
			i, err = w.Scalar(data, i, element)
		}

		if err != nil {
			return 0, err
		}

		if At(data, i) == ',' {
			i = Space(data, i+1)
		} else {
			more, i, err = Next(data, i, ']')
		}
	}

	if err != nil {
		return 0, err
	}

	return i, into.EndList()
}

func (w *Walker) object(data []byte, i int, into batch.Appender, at *place, depth int) (int, error) {
	if err := into.BeginObject(); err != nil {
		return 0, err
	}

	more, i, err := w.Enter(data, i, depth)
	if err != nil {
		return 0, err
	}

	return w.restOfObject(data, i, more, into, at, &at.first, depth)
}

// restOfObject starts at a key, which may be the one guessed, if there are more members.
func (w *Walker) restOfObject(data []byte, i int, more bool, into batch.Appender, at *place, guess **key, depth int) (_ int, err error) {
	// Each key is guessed from the one before it, or, once recent is set, from a hash of its spelling.
	var recent *[256]*key

	for misses := 0; more; {
		var member batch.Appender

		k := *guess
		if recent != nil {
			k = recent[slotOf(data, i)]
		}

		if k != nil && k.isAt(data, i) {
			i += k.size
		} else if k, member, i, err = w.lookUp(data, i, into, at); err != nil {
			return 0, err
		} else {
			*guess = k

			// After two wrong guesses the keys are taken to be in no order, and further guesses would only cost time.
			misses++
			if misses >= 2 {
				recent = at.recent
			}
		}

		switch {
		case k == nil:
			i, err = w.value(data, i, member, at.inner(), depth+1)
		case hasSlack(data):
			k, i, err = w.members(data, i, k, recent, depth+1)
		default:
			i, err = w.value(data, Space(data, i), k.member, &k.place, depth+1)
		}

		if k != nil {
			guess = &k.next
		}

		if err != nil {
			return 0, err
		}

		more, i, err = nextMember(data, i)
	}

	if err != nil {
		return 0, err
	}

	return i, into.EndObject()
}

// nextMember is Next, but leaves any space after a comma to the key's spelling.
func nextMember(data []byte, i int) (more bool, next int, err error) {
	if c := At(data, i); c == ',' || c == '}' {
		return c == ',', i + 1, nil
	}

	return Next(data, i, '}')
}

// slotOf hashes the bytes from i up to a colon, or the first 16.
func slotOf(data []byte, i int) uint8 {
	var first, second uint64
	if i+16 <= len(data) {
		window := (*[16]byte)(data[i:])
		first, second = binary.LittleEndian.Uint64(window[:]), binary.LittleEndian.Uint64(window[8:])
	} else {
		var window [16]byte
		copy(window[:], data[i:])
		first, second = binary.LittleEndian.Uint64(window[:]), binary.LittleEndian.Uint64(window[8:])
	}

	firstMask := upToColon(first)
	second &= upToColon(second) & uint64(int64(firstMask)>>63)

	return uint8((first&firstMask ^ second*31) * 0x9e3779b97f4a7c15 >> 56)
}

// upToColon returns a mask of the bytes up to a word's first colon. Its top bit is set only if there is none.
func upToColon(word uint64) uint64 {
	word ^= lowBits * ':'
	found := (word - lowBits) &^ word & highBits

	return found&-found - 1
}

// lookUp reads a key that was not the one guessed. It returns the key, which holds its
// appender, or only the appender if that cannot be kept.
func (w *Walker) lookUp(data []byte, i int, into batch.Appender, at *place) (*key, batch.Appender, int, error) {
	slot := slotOf(data, i)
	if at.recent != nil {
		if k := at.recent[slot]; k != nil && k.isAt(data, i) {
			return k, nil, i + k.size, nil
		}
	}

	name, next, err := w.keyFor(into, data, Space(data, i))
	if err != nil {
		return nil, nil, 0, err
	}

	var k *key
	if !at.unstable {
		k = at.keys[string(name)]
		if k != nil && k.member != nil {
			if at.recent == nil {
				at.recent = new([256]*key)
				w.memory += 8 * len(at.recent)
			}

			at.recent[slot] = k
			return k, nil, next, nil
		}
	}

	member, stable, err := into.Member(name)
	at.unstable = !stable

	if err != nil || !stable || w.memory > memoryForKeys {
		return nil, member, next, err
	}

	if k == nil {
		if at.keys == nil {
			at.keys = map[string]*key{}
		}

		k = new(key)
		k.spell(data[i:next])
		at.keys[string(name)] = k
		w.memory += memoryPerKey + 2*k.size
	}

	k.bind(member)

	return k, nil, next, nil
}

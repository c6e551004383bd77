package cdc

import (
	"bytes"
	"cmp"
	"math/bits"
	"strconv"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
)

// sourceBlock reads the member of an envelope that says where in the database's log a change was made.
type sourceBlock struct {
	batch.Appender
	isObject        bool
	connector, time slot

	lsn, sequence slot // PostgreSQL's
	scn           slot // Oracle's
	file, pos     slot // MySQL's

	commitLSN, changeLSN, serial slot // SQL Server's
}

func newSourceBlock() sourceBlock {
	s := newSlot()

	return sourceBlock{
		Appender: batch.Discard, connector: s, time: s, lsn: s, sequence: s, scn: s, file: s, pos: s, commitLSN: s, changeLSN: s, serial: s,
	}
}

// reset runs for every event, and is quicker written out than as a loop.
func (s *sourceBlock) reset() {
	s.isObject = false
	s.connector.reset()
	s.time.reset()
	s.lsn.reset()
	s.sequence.reset()
	s.scn.reset()
	s.file.reset()
	s.pos.reset()
	s.commitLSN.reset()
	s.changeLSN.reset()
	s.serial.reset()
}

func (s *sourceBlock) BeginObject() error {
	s.isObject = true
	return nil
}

// Member also takes the names that CloudEvents gives the members, which have no underscores.
func (s *sourceBlock) Member(name []byte) (batch.Appender, bool, error) {
	switch string(name) {
	case "connector":
		return &s.connector, true, nil
	case "ts_ms", "tsms":
		return &s.time, true, nil
	case "lsn":
		return &s.lsn, true, nil
	case "sequence":
		return &s.sequence, true, nil
	case "scn":
		return &s.scn, true, nil
	case "file":
		return &s.file, true, nil
	case "pos":
		return &s.pos, true, nil
	case "commit_lsn", "commitlsn":
		return &s.commitLSN, true, nil
	case "change_lsn", "changelsn":
		return &s.changeLSN, true, nil
	case "event_serial_no", "eventserialno":
		return &s.serial, true, nil
	}

	return batch.Discard, true, nil
}

func (s *sourceBlock) point() (p mirror.Point) {
	const endOf2299 = 10413791999999
	if s.time.number > 0 && s.time.number <= endOf2299 {
		p.Time = s.time.number
	}

	switch {
	case len(s.file.text) > 0:
		p.Position = mirror.Binlog(lastNumber(s.file.text), s.pos.unsigned())
	case len(s.commitLSN.text)+len(s.changeLSN.text) > 0:
		p.Position = sqlServerPosition(s.commitLSN.text, s.changeLSN.text, s.serial.unsigned())
	default:
		// Rows of an incremental snapshot have only the stream's position.
		p.Position = cmp.Or(max(s.lsn.unsigned(), s.scn.unsigned()), s.sequence.unsigned())
	}

	return p
}

// sendsWholeRows reports whether every change carries all of its row, before and after.
func (s *sourceBlock) sendsWholeRows() bool {
	return string(s.connector.text) == "mysql" || string(s.connector.text) == "mariadb"
}

// logAddress is one of SQL Server's LSNs: a log file's number, a block in the file, and a record in the block.
type logAddress [3]uint64

// parseLogAddress reads an LSN such as 00000027:00000758:0005.
func parseLogAddress(text []byte) (address logAddress, ok bool) {
	if len(text) == 0 {
		return address, false
	}

	for i := range address {
		var digits []byte
		digits, text, _ = bytes.Cut(text, []byte{':'})

		part, err := strconv.ParseUint(string(digits), 16, 32)
		if err != nil {
			return address, false
		}

		address[i] = part
	}

	return address, len(text) == 0
}

// sqlServerPosition orders changes by their commit, then by their own LSN, then by their serial number.
// Those have up to 200 bits, so the position holds as much of them as fits. It is stored data, and can never change.
func sqlServerPosition(commitText, changeText []byte, serial uint64) uint64 {
	commit, hasCommit := parseLogAddress(commitText)

	change, hasChange := parseLogAddress(changeText)

	switch {
	case !hasCommit && !hasChange:
		return 0
	case !hasCommit:
		commit = change
	}

	code := orderedCode{room: 63}
	for _, part := range commit {
		code.addNumber(part)
	}

	// A change comes no later than its commit, and mostly in the same file and block. One bit stands for each of those.
	shared := 0
	for hasChange && shared < 2 && change[shared] >= commit[shared] {
		code.addBits(1, 1)
		shared++
	}

	if hasChange {
		code.addBits(0, min(2-shared, 1))

		for _, part := range change[shared:] {
			code.addNumber(part)
		}

		code.addNumber(serial)
	}

	return code.value
}

// orderedCode packs numbers into a word, so that words compare as the sequences of numbers do. What does not fit
// is cut off, which can make two words equal and never reverses them.
type orderedCode struct {
	value uint64
	room  int // in bits
}

// addNumber writes a number's length, and then its bits after the leading one.
func (c *orderedCode) addNumber(n uint64) {
	const lengthBits, maxLength = 5, 31

	length := bits.Len64(n)
	if length > maxLength {
		c.addBits(1<<63-1, 63)
		return
	}

	c.addBits(uint64(length), lengthBits)

	if length > 1 {
		c.addBits(n&^(1<<(length-1)), length-1)
	}
}

func (c *orderedCode) addBits(value uint64, count int) {
	kept := min(count, c.room)
	c.room -= kept
	c.value |= value >> (count - kept) << c.room
}

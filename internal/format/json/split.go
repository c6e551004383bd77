package json

// Split calls visit with each value of a message, which may be on lines of their own, and with each element of one that is a list.
func (s *Scanner) Split(message []byte, visit func(document []byte) error) (err error) {
	for i := Start(message); i < len(message) && err == nil; i = Space(message, i) {
		if message[i] == '[' {
			i, err = s.splitList(message, i, visit)
		} else {
			i, err = s.splitOne(message, i, visit)
		}
	}

	return err
}

func (s *Scanner) splitList(message []byte, i int, visit func([]byte) error) (next int, err error) {
	more, i, err := s.Enter(message, i, 0)
	for more {
		if i, err = s.splitOne(message, Space(message, i), visit); err != nil {
			return 0, err
		}

		more, i, err = Next(message, i, ']')
	}

	return i, err
}

func (s *Scanner) splitOne(message []byte, i int, visit func([]byte) error) (next int, err error) {
	if next, err = s.Skip(message, i, 0); err != nil {
		return 0, err
	}

	return next, visit(message[i:next])
}

// Package logging builds the process's logger.
package logging

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/display"
)

// New returns a logger that writes to out, and its level, which a reload may set.
// The zero config.Log means info, in the format that suits out.
func New(cfg config.Log, out io.Writer) (*zap.Logger, zap.AtomicLevel) {
	layout := zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", NameKey: "logger", MessageKey: "msg",
		EncodeTime:     encodeTime,
		EncodeLevel:    zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	}

	encoder := zapcore.NewJSONEncoder(layout)
	if cfg.Format == "console" || cfg.Format != "json" && display.IsTerminal(out) {
		layout.EncodeLevel, layout.ConsoleSeparator = zapcore.CapitalLevelEncoder, " "
		encoder = zapcore.NewConsoleEncoder(layout)
	}

	level := zap.NewAtomicLevelAt(Level(cfg))
	sink := zapcore.Lock(zapcore.AddSync(escaper{out}))

	return zap.New(zapcore.NewCore(shortener{encoder}, sink, level), zap.ErrorOutput(sink)), level
}

// Level returns the configured level.
func Level(cfg config.Log) zapcore.Level {
	level, _ := zapcore.ParseLevel(cfg.Level) // checked when loaded, and info when empty
	return level
}

func encodeTime(t time.Time, out zapcore.PrimitiveArrayEncoder) {
	out.AppendString(t.UTC().Format("2006-01-02T15:04:05.000Z"))
}

// Package codec is the encoding of saved state: CBOR, with strings as bytes, because a file name
// need not be UTF-8.
package codec

import (
	"math"

	"github.com/fxamacker/cbor/v2"
)

var (
	encoding = must(cbor.EncOptions{String: cbor.StringToByteString}.EncMode())
	decoding = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		MaxArrayElements:   math.MaxInt32,
	}.DecMode())
)

// Marshal encodes plain data, which cannot fail.
func Marshal(value any) []byte { return must(encoding.Marshal(value)) }

// Unmarshal decodes into the value that a pointer points to.
func Unmarshal(data []byte, pointer any) error { return decoding.Unmarshal(data, pointer) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

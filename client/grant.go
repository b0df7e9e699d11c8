package client

import (
	"os"

	"gpufs/internal/fdpass"
	"gpufs/internal/protocol"
)

// grant is the whole reply to attach or refresh.
type grant struct {
	protocol.Mapping
	socket string
	pipe   *os.File // from attach only
	chunks []chunk
}

type chunk struct {
	size   int64
	export *os.File
}

func (g *grant) read(reply *protocol.Reply) error {
	*g = grant{socket: reply.Socket}
	err := reply.Decode(&g.Mapping)
	for err == nil && len(g.chunks) < g.Chunks {
		var batch protocol.Batch
		var exports []*os.File
		exports, err = reply.Next(&batch)
		for i, export := range exports {
			g.chunks = append(g.chunks, chunk{batch.Sizes[i], export})
		}
	}
	if err != nil {
		fdpass.Close(reply.Files)
		g.closeChunks()
	} else if len(reply.Files) > 0 {
		g.pipe = reply.Files[0]
	}
	return err
}

func (g *grant) closeChunks() {
	for _, c := range g.chunks {
		_ = c.export.Close()
	}
}

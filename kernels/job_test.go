package kernels_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device/devicetest"
	"gpufs/kernels"
)

func job(kernel, dtype, value string) kernels.Job {
	return kernels.Job{Kernel: kernel, DType: dtype, Value: value}
}

func TestCheckKnowsEverySignatureBeforeTheValue(t *testing.T) {
	signatures := map[string]kernels.Signature{}
	for _, name := range kernels.Names {
		signatures[name], _ = job(name, "", "").Check()
	}
	assert.Equal(t, map[string]kernels.Signature{
		"checksum": {Files: 1},
		"compare":  {Files: 2},
		"fill":     {Files: 1, Writes: true, TakesValue: true},
		"scale":    {Files: 1, Writes: true, TakesValue: true},
		"stats":    {Files: 1},
	}, signatures)
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	for bad, reason := range map[kernels.Job]string{
		job("sort", "", ""):                       "choose from checksum, compare, fill, scale, stats",
		job("stats", "f8", ""):                    "choose from u8, i32, i64, f16, bf16, f32, f64",
		job("stats", "", "1"):                     "stats takes no value",
		job("fill", "", " "):                      "fill needs a value",
		job("fill", "", "ten"):                    `"ten" is not a number`,
		job("fill", "f32", "1/0"):                 "not a number",
		job("fill", "f32", "1e999999999"):         "not a number",
		job("fill", "", "256"):                    "256 does not fit u8: it holds whole numbers from 0 to 255",
		job("fill", "", "-1"):                     "from 0 to 255",
		job("fill", "i32", "1.5"):                 "whole numbers",
		job("fill", "i32", "nan"):                 "whole numbers",
		job("fill", "i32", "0x80000000"):          "to 2147483647",
		job("fill", "i64", "9223372036854775808"): "to 9223372036854775807",
		job("fill", "f16", "65520"):               "round to infinity",
		job("fill", "f16", "1e-9"):                "round to zero",
		job("fill", "bf16", "3.4e38"):             "round to infinity",
		job("fill", "bf16", "1e39"):               "round to infinity",
		job("fill", "f64", "-1e309"):              "round to infinity",
		job("scale", "", "1e-50"):                 "cannot scale f32 by 1e-50: it would round to zero",
		job("scale", "i64", "inf"):                "finite factor",
	} {
		_, err := bad.Check()
		assert.ErrorIs(t, err, kernels.ErrInvalid, "%+v", bad)
		assert.ErrorContains(t, err, reason, "%+v", bad)
	}
}

func TestRunCountsItsBuffers(t *testing.T) {
	r := newRig(t, newHostile(t))
	_, err := kernels.Run(r.Workspace, job("compare", "", ""), r.put(0, 0, nil))
	assert.ErrorIs(t, err, kernels.ErrInvalid)
}

func TestRunReportsAnyFailedCallAndLeavesTheStreamIdle(t *testing.T) {
	dev := newHostile(t)
	r := newRig(t, dev)
	data := randomBytes(100)
	buffers := []kernels.Buffer{r.put(0, 0, data), r.put(1, 0, data)}
	for _, name := range kernels.Names {
		j := job(name, "", "")
		signature, _ := j.Check()
		if signature.TakesValue {
			j.Value = "2"
		}
		for n := 1; ; n++ {
			dev.FailCall(n)
			syncs := dev.Count("Sync")
			_, err := kernels.Run(r.Workspace, j, buffers[:signature.Files]...)
			require.Greater(t, dev.Count("Sync"), syncs)
			if !dev.Failed() {
				require.NoError(t, err)
				break
			}
			require.ErrorIs(t, err, devicetest.ErrInjected, "%s, call %d", name, n)
		}
	}
	dev.FailCall(0)
}

package envoy

import (
	"errors"
	"fmt"
	"math"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// units are the lengths of Envoy's, by name. Only in a domain without a file is a month a sliding window.
var units = map[string]time.Duration{
	"SECOND": time.Second, "MINUTE": time.Minute, "HOUR": time.Hour,
	"DAY": 24 * time.Hour, "WEEK": 7 * 24 * time.Hour, "MONTH": 30 * 24 * time.Hour,
}

var unitsByLength = func() map[time.Duration]rls.RateLimitResponse_RateLimit_Unit {
	byLength := map[time.Duration]rls.RateLimitResponse_RateLimit_Unit{}
	for name, length := range units {
		byLength[length] = rls.RateLimitResponse_RateLimit_Unit(rls.RateLimitResponse_RateLimit_Unit_value[name])
	}
	return byLength
}()

func routedOverride(own *common.RateLimitDescriptor_RateLimitOverride) (client.Option, error) {
	unit, times := own.GetUnit().String(), own.GetUnitMultiplier().GetValue()
	if unit == "MONTH" && times <= 1 {
		return window(own.GetRequestsPerUnit(), unit, times)
	}
	return limitOf(own.GetRequestsPerUnit(), unit, times)
}

// limitOf makes a month or a year a calendar count, and any other unit a sliding window.
func limitOf(count uint32, unit string, times uint32) (client.Option, error) {
	if (unit == "MONTH" || unit == "YEAR") && times <= 1 {
		return client.LimitText(fmt.Sprintf("%d/calendar %s", count, unit)), nil
	}
	return window(count, unit, times)
}

func window(count uint32, unit string, times uint32) (client.Option, error) {
	length, n := units[unit], time.Duration(max(1, times))
	if length == 0 || n > math.MaxInt64/length {
		return nil, errors.New("its limit's period is not from a second to 31 days, nor one year")
	}
	return client.Limit(int64(min(count, limit.MaxCount)), length*n), nil
}

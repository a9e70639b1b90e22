#include "kubelet/streams/spdy.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/util/try.h"
#include "zlib.h"

namespace mooring::kubelet::streams {
namespace {

constexpr size_t kHeadBytes = 8;
constexpr uint32_t kControlVersion3 = 0x8003;
constexpr uint32_t kIdMask = 0x7fffffff;
constexpr uint32_t kFin = 1;
constexpr uint32_t kRefusedStream = 3;

enum FrameType : uint32_t {
  kSynStream = 1,
  kSynReply = 2,
  kRstStream = 3,
  kPing = 6,
  kGoAway = 7,
  kHeaders = 8,
};

std::string BigEndian(size_t number, int bytes = 4) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

uint32_t Number(absl::string_view bytes) {
  uint32_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

std::string Control(FrameType type, const std::string& body) {
  return absl::StrCat(BigEndian(kControlVersion3, 2), BigEndian(type, 2), BigEndian(body.size()),
                      body);
}

// The zlib dictionary that the protocol fixes. Its Adler-32 is 0xe3c6a7c2.
std::string Dictionary() {
  std::string dictionary;
  for (const absl::string_view word : absl::StrSplit(
           "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,"
           "accept-language,accept-ranges,age,allow,authorization,cache-control,connection,"
           "content-base,content-encoding,content-language,content-length,content-location,"
           "content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
           "if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,"
           "max-forwards,pragma,proxy-authenticate,proxy-authorization,range,referer,retry-after,"
           "server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,warning,"
           "www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
           "keep-alive,origin",
           ',')) {
    absl::StrAppend(&dictionary, BigEndian(word.size()), word);
  }
  return dictionary +
         "1001012012022052063003023033043053063074024054064074084094104114124134144154164175025045"
         "05203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 "
         "Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 "
         "Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, "
         "Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,"
         "application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age="
         "gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";
}

// zlib does not change its input, but its declarations do not say so.
Bytef* Bytes(absl::string_view text) {
  return reinterpret_cast<Bytef*>(const_cast<char*>(text.data()));
}

std::shared_ptr<z_stream> NewZStream(int (*end)(z_streamp)) {
  return {new z_stream{}, [end](z_stream* stream) {
            end(stream);
            delete stream;
          }};
}

void SetBuffers(z_stream& stream, absl::string_view input, std::string& output) {
  stream.next_in = Bytes(input);
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = Bytes(output);
  stream.avail_out = static_cast<uInt>(output.size());
}

absl::Status Malformed(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("the client sent ", what));
}

}  // namespace

absl::StatusOr<std::optional<SpdyEvent>> SpdyDecoder::Next(absl::string_view& input) {
  const auto fill = [&](size_t size) {
    const size_t taken = std::min(input.size(), size - std::min(size, frame_.size()));
    frame_.append(input.data(), taken);
    input.remove_prefix(taken);
    return frame_.size() >= size;
  };
  while (fill(kHeadBytes)) {
    const absl::string_view head = frame_;
    const size_t length = Number(head.substr(5, 3));
    if ((head[0] & 0x80) == 0) {
      if (input.empty() && length > 0) break;
      if (data_left_ == 0) data_left_ = length;
      SpdyEvent event{.id = Number(head.substr(0, 4)), .data = input.substr(0, data_left_)};
      input.remove_prefix(event.data.size());
      data_left_ -= event.data.size();
      if (data_left_ == 0) {
        event.fin = (head[4] & kFin) != 0;
        frame_.clear();
      }
      return event;
    }
    if (Number(head.substr(0, 2)) != kControlVersion3)
      return Malformed("a frame that is not SPDY/3");
    if (length > kMaxControlBytes) return Malformed("a control frame of over 16 KiB");
    if (!fill(kHeadBytes + length)) break;
    MOORING_ASSIGN(std::optional<SpdyEvent> event, DecodeControl(std::exchange(frame_, {})));
    if (event) return event;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<SpdyEvent>> SpdyDecoder::DecodeControl(absl::string_view frame) {
  const uint32_t type = Number(frame.substr(2, 2));
  const absl::string_view body = frame.substr(kHeadBytes);
  if (body.size() < (type == kSynStream ? 10U : 4U)) return Malformed("a frame that is too short");
  SpdyEvent event{.id = Number(body.substr(0, 4)) & kIdMask, .fin = (frame[4] & kFin) != 0};
  switch (type) {
    case kSynStream: {
      if (event.id % 2 == 0 || event.id <= last_opened_) return Malformed("a stream with a bad ID");
      last_opened_ = event.id;
      event.type = SpdyEvent::Type::kOpen;
      MOORING_ASSIGN(event.headers, DecodeHeaders(body.substr(10)));
      return event;
    }
    case kSynReply:
    case kHeaders:
      // Nothing needs these headers, but the next ones cannot be decompressed without them.
      MOORING_TRY(DecodeHeaders(body.substr(4)).status());
      return event;
    case kRstStream:
      return SpdyEvent{.type = SpdyEvent::Type::kReset, .id = event.id};
    case kPing:
      return SpdyEvent{.type = SpdyEvent::Type::kPing, .id = Number(body.substr(0, 4))};
    case kGoAway:
      return SpdyEvent{.type = SpdyEvent::Type::kGoAway};
    default:
      return std::nullopt;
  }
}

absl::StatusOr<std::map<std::string, std::string>> SpdyDecoder::DecodeHeaders(
    absl::string_view block) {
  if (!inflater_) {
    inflater_ = NewZStream(inflateEnd);
    if (inflateInit(inflater_.get()) != Z_OK) throw std::bad_alloc();
  }
  std::string plain(kMaxControlBytes + 1, '\0');
  SetBuffers(*inflater_, block, plain);
  int result = inflate(inflater_.get(), Z_SYNC_FLUSH);
  if (result == Z_NEED_DICT) {
    const std::string dictionary = Dictionary();
    result = inflateSetDictionary(inflater_.get(), Bytes(dictionary), dictionary.size());
    if (result == Z_OK) result = inflate(inflater_.get(), Z_SYNC_FLUSH);
  }
  if (inflater_->avail_out == 0) return Malformed("headers of over 16 KiB");
  if (result != Z_OK) return Malformed("headers that cannot be decompressed");

  absl::string_view rest(plain.data(), plain.size() - inflater_->avail_out);
  bool complete = true;
  const auto take = [&](size_t size) {
    complete = complete && size <= rest.size();
    const absl::string_view taken = rest.substr(0, size);
    rest.remove_prefix(taken.size());
    return taken;
  };
  std::map<std::string, std::string> headers;
  for (uint32_t count = Number(take(4)); count > 0 && complete; --count) {
    const std::string name = absl::AsciiStrToLower(take(Number(take(4))));
    headers[name] = std::string(take(Number(take(4))));
  }
  if (!complete) return Malformed("headers that are cut short");
  return headers;
}

std::string SpdyEncoder::Compress(const std::map<std::string, std::string>& headers) {
  if (!deflater_) {
    // The smallest window that holds the dictionary keeps this state to a few KiB.
    constexpr int kWindowBits = 11;
    const std::string dictionary = Dictionary();
    deflater_ = NewZStream(deflateEnd);
    if (deflateInit2(deflater_.get(), Z_BEST_SPEED, Z_DEFLATED, kWindowBits, /*memLevel=*/1,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
    deflateSetDictionary(deflater_.get(), Bytes(dictionary), dictionary.size());
  }
  std::string plain = BigEndian(headers.size());
  for (const auto& [name, value] : headers) {
    absl::StrAppend(&plain, BigEndian(name.size()), name, BigEndian(value.size()), value);
  }
  constexpr size_t kRoomForFlush = 16;
  std::string block(deflateBound(deflater_.get(), plain.size()) + kRoomForFlush, '\0');
  SetBuffers(*deflater_, plain, block);
  deflate(deflater_.get(), Z_SYNC_FLUSH);
  block.resize(block.size() - deflater_->avail_out);
  return block;
}

std::string SpdyEncoder::Reply(uint32_t stream) {
  return Control(kSynReply, BigEndian(stream) + Compress({}));
}

std::string SpdyEncoder::Open(uint32_t stream, const std::map<std::string, std::string>& headers) {
  return Control(kSynStream, BigEndian(stream) + BigEndian(0, 6) + Compress(headers));
}

std::string SpdyData(uint32_t stream, absl::string_view data, bool fin) {
  return absl::StrCat(BigEndian(stream), BigEndian(fin ? kFin : 0, 1), BigEndian(data.size(), 3),
                      data);
}

std::string SpdyRefusal(uint32_t stream) {
  return Control(kRstStream, BigEndian(stream) + BigEndian(kRefusedStream));
}

std::string SpdyPing(uint32_t id) { return Control(kPing, BigEndian(id)); }

}  // namespace mooring::kubelet::streams

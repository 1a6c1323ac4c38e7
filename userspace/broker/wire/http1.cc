#include "broker/wire/http1.h"

#include <boost/beast/http/basic_parser.hpp>

namespace capfence::broker {

namespace http = boost::beast::http;
using boost::beast::error_code;

class MessageReader::Parser {
 public:
  virtual ~Parser() = default;
  virtual size_t Put(std::string_view bytes, error_code& error) = 0;
  virtual void PutEnd(error_code& error) = 0;

  Head head;
  Fields trailers;
  std::vector<std::string> codings;
  std::string* body = nullptr;
  bool has_head = false;
  bool done = false;
  bool keeps_alive = false;
};

namespace {

template <bool kIsRequest>
class BeastParser final : public MessageReader::Parser, http::basic_parser<kIsRequest> {
 public:
  using Text = boost::beast::string_view;
  using Length = const boost::optional<uint64_t>&;

  explicit BeastParser(bool without_body) {
    this->header_limit(2 * kMostHeadBytes);
    this->body_limit(UINT64_MAX);
    this->skip(without_body);
    head.fields.reserve(16);
  }

  size_t Put(std::string_view bytes, error_code& error) override {
    const size_t taken = this->put(boost::asio::buffer(bytes), error);
    if (!error && !has_head && this->is_header_done()) {
      has_head = true;
      keeps_alive = this->keep_alive();
      head.chunked = this->chunked();
      if (const auto length = this->content_length()) head.length = *length;
    }
    done = this->is_done();
    return taken;
  }

  void PutEnd(error_code& error) override {
    this->put_eof(error);
    done = this->is_done();
  }

  // Boost calls this from 1.87 on, and on_field_impl before.
  // NOLINTNEXTLINE(modernize-use-override)
  void on_trailer_field_impl(http::field field, Text name, Text value, error_code& error) {
    on_field_impl(field, name, value, error);
  }

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, error_code&) override {
    head.method = method;
    head.target = target;
    head.version = version;
  }
  void on_response_impl(int status, Text reason, int version, error_code&) override {
    head.status = status;
    head.reason = reason;
    head.version = version;
  }
  void on_field_impl(http::field field, Text name, Text value, error_code&) override {
    if (field == http::field::transfer_encoding && !has_head) codings.emplace_back(value);
    if (field == http::field::transfer_encoding || field == http::field::content_length) return;
    (has_head ? trailers : head.fields).push_back({std::string(name), std::string(value)});
  }
  size_t on_body_impl(Text part, error_code&) override {
    body->append(part.data(), part.size());
    return part.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text part, error_code& error) override {
    return on_body_impl(part, error);
  }
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(Length, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

Failure NotHttp(std::string_view cause) {
  return Fail(Code::kBadRequest, "this is not valid HTTP/1: {}", cause);
}

// Where the first empty line ends. A line that ends in LF alone counts, so that it is refused at
// once.
size_t EndOfHead(std::string_view bytes, size_t from) {
  for (size_t at = bytes.find('\n', from); at != std::string_view::npos;
       at = bytes.find('\n', at + 1)) {
    if (bytes.substr(at + 1, 1) == "\n") return at + 2;
    if (bytes.substr(at + 1, 2) == "\r\n") return at + 3;
  }
  return std::string_view::npos;
}

void AppendFields(const Fields& fields, std::string& out) {
  for (const Field& field : fields)
    out.append(field.name).append(": ").append(field.value).append("\r\n");
}

}  // namespace

MessageReader::MessageReader(Kind kind) {
  if (kind == Kind::kRequest) {
    parser_ = std::make_unique<BeastParser<true>>(false);
  } else {
    parser_ = std::make_unique<BeastParser<false>>(kind == Kind::kReplyWithoutBody);
  }
}
MessageReader::MessageReader(MessageReader&&) noexcept = default;
MessageReader& MessageReader::operator=(MessageReader&&) noexcept = default;
MessageReader::~MessageReader() = default;

bool MessageReader::has_head() const { return parser_->has_head; }
bool MessageReader::done() const { return parser_->done; }
bool MessageReader::keeps_alive() const { return parser_->keeps_alive; }
Head& MessageReader::head() { return parser_->head; }
Fields& MessageReader::trailers() { return parser_->trailers; }

Result<size_t> MessageReader::ReadHead(std::string_view bytes) {
  // RFC 9112 lets empty lines come first.
  if (const size_t start = std::min(bytes.find_first_not_of("\r\n"), bytes.size()); start != 0)
    return start;
  const size_t end = EndOfHead(bytes, searched_);
  if (std::min(end, bytes.size() + 1) > kMostHeadBytes)
    return Fail(Code::kLimit, "a message's head has at most {} bytes", kMostHeadBytes);
  searched_ = bytes.size() - std::min<size_t>(bytes.size(), 2);
  if (end == std::string_view::npos) return 0;

  std::string_view text = bytes.substr(0, end);
  // Beast wants a space after a reply's status, which some servers leave out.
  constexpr size_t kEndOfStatus = std::string_view("HTTP/1.1 200").size();
  std::string spaced;
  if (text.starts_with("HTTP/") && text.find('\r') == kEndOfStatus)
    text = spaced.assign(text).insert(kEndOfStatus, " ");
  error_code error;
  const size_t taken = parser_->Put(text, error);
  if (error) return NotHttp(error.message());
  if (!has_head() || taken != text.size()) return NotHttp("a line does not end in CR LF");
  const std::vector<std::string>& codings = parser_->codings;
  if (!codings.empty() && (codings.size() > 1 || !SameName(codings.front(), "chunked") ||
                           head().length || head().version < 11))
    return NotHttp("Transfer-Encoding can only be chunked, in HTTP/1.1, with no Content-Length");
  return end;
}

Result<size_t> MessageReader::ReadBody(std::string_view bytes, std::string& body) {
  parser_->body = &body;
  size_t taken = 0;
  while (!done() && taken < bytes.size()) {
    error_code error;
    taken += parser_->Put(bytes.substr(taken), error);
    if (error == http::error::need_more) {
      if (bytes.size() - taken < kMostHeadBytes) break;
      return Fail(Code::kLimit, "a chunk's size line and trailers have at most {} bytes",
                  kMostHeadBytes);
    }
    if (error) return NotHttp(error.message());
  }
  return taken;
}

Result<> MessageReader::ReadEnd() {
  error_code error;
  if (has_head()) parser_->PutEnd(error);
  if (error || !done()) return Fail(Code::kBadRequest, "the message was cut short");
  return {};
}

void AppendHead(const Head& head, std::string& out) {
  if (head.method.empty()) {
    out.append("HTTP/1.1 ")
        .append(std::to_string(head.status))
        .append(" ")
        .append(head.reason)
        .append("\r\n");
  } else {
    out.append(head.method).append(" ").append(head.target).append(" HTTP/1.1\r\n");
  }
  AppendFields(head.fields, out);
  if (head.chunked) {
    out += "Transfer-Encoding: chunked\r\n";
  } else if (head.length) {
    out.append("Content-Length: ").append(std::to_string(*head.length)).append("\r\n");
  }
  out += "\r\n";
}

void AppendBody(const Head& head, std::string_view part, std::string& out) {
  if (part.empty()) return;
  if (head.chunked) out += fmt::format("{:x}\r\n", part.size());
  out += part;
  if (head.chunked) out += "\r\n";
}

void AppendEnd(const Head& head, const Fields& trailers, std::string& out) {
  if (!head.chunked) return;
  out += "0\r\n";
  AppendFields(trailers, out);
  out += "\r\n";
}

}  // namespace capfence::broker

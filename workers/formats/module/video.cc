// Movies and still images, through libav.
#include <algorithm>
#include <array>

#include "workers/formats/module/entry.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

namespace onset::files {
namespace {

namespace fs = std::filesystem;

// Playlists and the like, which would open other files or the network, are not among them.
constexpr const char* kContainers = "mov,avi,gif,matroska,image2,png_pipe,jpeg_pipe,bmp_pipe";

template <typename T, void (*release)(T**)>
struct Releaser {
  void operator()(T* pointer) const { release(&pointer); }
};
template <typename T, void (*release)(T**)>
using Owned = std::unique_ptr<T, Releaser<T, release>>;

absl::Status CheckAvCode(int code) {
  if (code >= 0) return absl::OkStatus();
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(code, text.data(), text.size());
  return MakeInvalidArgumentError("the file is truncated or damaged: {}", text.data());
}

// The frames of a file's main video stream, in order.
class Decoder {
 public:
  absl::Status Open(const fs::path& path) {
    av_log_set_level(AV_LOG_QUIET);
    AVDictionary* settings = nullptr;
    av_dict_set(&settings, "format_whitelist", kContainers, 0);
    av_dict_set(&settings, "pattern_type", "none", 0);
    AVFormatContext* opened = nullptr;
    const int code =
        avformat_open_input(&opened, ("file:" + path.string()).c_str(), nullptr, &settings);
    av_dict_free(&settings);
    container_.reset(opened);
    ONSET_RETURN_IF_ERROR(CheckAvCode(code));
    const AVCodec* codec = nullptr;
    for (unsigned i = 0; i < opened->nb_streams && codec == nullptr; ++i) {
      stream_ = opened->streams[i];
      if (stream_->codecpar->codec_type == AVMEDIA_TYPE_VIDEO)
        codec = avcodec_find_decoder(stream_->codecpar->codec_id);
    }
    if (codec == nullptr)
      return MakeInvalidArgumentError("the file has no video stream with a supported codec");
    codec_.reset(avcodec_alloc_context3(codec));
    ONSET_RETURN_IF_ERROR(
        CheckAvCode(avcodec_parameters_to_context(codec_.get(), stream_->codecpar)));
    codec_->err_recognition = AV_EF_EXPLODE;
    codec_->max_pixels = kMaxFrameBytes / 8;
    return CheckAvCode(avcodec_open2(codec_.get(), codec, nullptr));
  }

  // When each frame is shown, in seconds, without decoding any. It uses up the stream.
  absl::StatusOr<std::vector<double>> ReadTimestamps() {
    std::vector<double> times;
    int64_t packet_count = 0;
    for (int code = 0; (code = ReadNextPacket()) != AVERROR_EOF; ++packet_count) {
      ONSET_RETURN_IF_ERROR(CheckAvCode(code));
      const int64_t tick =
          packet_->pts != AV_NOPTS_VALUE && !IsContainer("avi") ? packet_->pts : packet_->dts;
      if ((packet_->flags & AV_PKT_FLAG_DISCARD) == 0)
        times.push_back(static_cast<double>(tick) * av_q2d(stream_->time_base));
    }
    // An MP4 lists its frames and an AVI its length in ticks; a GIF ends with a semicolon.
    const int64_t listed_count = IsContainer("mov")   ? avformat_index_get_entries_count(stream_)
                                 : IsContainer("avi") ? stream_->nb_frames
                                                      : 0;
    const double step =
        times.size() > 1 ? times.back() - times.end()[-2] : av_q2d(stream_->time_base);
    const bool is_short_avi =
        IsContainer("avi") && !times.empty() &&
        times.back() + 1.5 * step < static_cast<double>(listed_count) * av_q2d(stream_->time_base);
    if (times.empty() || (IsContainer("mov") && packet_count < listed_count) || is_short_avi ||
        (IsContainer("gif") && ReadLastByte() != ';')) {
      return MakeInvalidArgumentError("the file is truncated after {} frames", times.size());
    }
    std::ranges::sort(times);
    return times;
  }

  absl::StatusOr<const AVFrame*> DecodeNextFrame() {
    int code = 0;
    while ((code = avcodec_receive_frame(codec_.get(), frame_.get())) == AVERROR(EAGAIN)) {
      code = ReadNextPacket();
      if (code != AVERROR_EOF) ONSET_RETURN_IF_ERROR(CheckAvCode(code));
      ONSET_RETURN_IF_ERROR(
          CheckAvCode(avcodec_send_packet(codec_.get(), code == 0 ? packet_.get() : nullptr)));
    }
    ONSET_RETURN_IF_ERROR(CheckAvCode(code));
    return frame_.get();
  }

  bool IsContainer(std::string_view container) const {
    return std::string_view(container_->iformat->name).starts_with(container);
  }

 private:
  int ReadLastByte() const {
    avio_seek(container_->pb, avio_size(container_->pb) - 1, SEEK_SET);
    return avio_r8(container_->pb);
  }

  int ReadNextPacket() {
    int code = 0;
    do {
      av_packet_unref(packet_.get());
      code = av_read_frame(container_.get(), packet_.get());
    } while (code == 0 && (packet_->stream_index != stream_->index || packet_->size == 0));
    return code == 0 && (packet_->flags & AV_PKT_FLAG_CORRUPT) != 0 ? AVERROR_INVALIDDATA : code;
  }

  Owned<AVFormatContext, avformat_close_input> container_;
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext, avcodec_free_context> codec_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Owned<AVFrame, av_frame_free> frame_{av_frame_alloc()};
};

class Video final : public PagedStack {
 public:
  explicit Video(fs::path path) : path_(std::move(path)) {}

  absl::Status Open() {
    ONSET_RETURN_IF_ERROR(decoder_.Open(path_));
    ONSET_ASSIGN_OR_RETURN(header.times, decoder_.ReadTimestamps());
    ONSET_RETURN_IF_ERROR(SeekFrame(0));
    const AVPixFmtDescriptor& stored =
        *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame_->format));
    const bool is_colour = stored.nb_components > 2 || (stored.flags & AV_PIX_FMT_FLAG_PAL) != 0;
    const bool is_16_bit = stored.comp[0].depth > 8;
    pixel_format_ = is_colour ? (is_16_bit ? AV_PIX_FMT_RGB48LE : AV_PIX_FMT_RGB24)
                              : (is_16_bit ? AV_PIX_FMT_GRAY16LE : AV_PIX_FMT_GRAY8);
    height_ = frame_->height;
    width_ = frame_->width;
    header.element = {ElementKind::kUnsigned, is_16_bit ? 2 : 1};
    header.shape = {height_, width_};
    header.axes = is_colour ? "YXC" : "YX";
    if (is_colour) {
      header.shape.push_back(3);
      header.channels = {"red", "green", "blue"};
    }
    if (header.times.size() > 1) {
      header.shape.insert(header.shape.begin(), std::ssize(header.times));
      header.axes.insert(0, "T");
      header.frame_interval.unit = "s";
      header.notes.emplace_back(
          "A movie's own times are those of playback; for a time-lapse, set `frame_interval`.");
    } else {
      header.times.clear();
    }
    return absl::OkStatus();
  }

 private:
  int64_t page_elements() const override {
    return int64_t{height_} * width_ * (header.channels.empty() ? 1 : 3);
  }

  // A stream is decoded forwards, so going back starts it again.
  absl::Status SeekFrame(int64_t page) {
    if (frame_ == nullptr || page < next_frame_ - 1) {
      next_frame_ = 0;
      ONSET_RETURN_IF_ERROR(decoder_.Open(path_));
    }
    for (; next_frame_ <= page; ++next_frame_) {
      ONSET_ASSIGN_OR_RETURN(frame_, decoder_.DecodeNextFrame());
    }
    return absl::OkStatus();
  }

  absl::Status LoadPage(int64_t page, std::string& bytes) override {
    ONSET_RETURN_IF_ERROR(SeekFrame(page));
    if (frame_->height != height_ || frame_->width != width_)
      return MakeInvalidArgumentError(
          "the frames are of mixed size: frame {} is {}x{}; expected {}x{}", page, frame_->height,
          frame_->width, height_, width_);
    scaler_.reset(sws_getCachedContext(scaler_.release(), width_, height_,
                                       static_cast<AVPixelFormat>(frame_->format), width_, height_,
                                       pixel_format_, SWS_BICUBIC, nullptr, nullptr, nullptr));
    if (scaler_ == nullptr)
      return MakeInvalidArgumentError(
          "libswscale cannot convert the pixel format {}",
          av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame_->format))->name);
    if (!header.channels.empty()) {
      const int* matrix = sws_getCoefficients(frame_->colorspace);
      sws_setColorspaceDetails(scaler_.get(), matrix, frame_->color_range == AVCOL_RANGE_JPEG,
                               matrix, 1, 0, 1 << 16, 1 << 16);
    }
    // libswscale writes past the end of a row unless rows are aligned, as in a frame of its own.
    const Owned<AVFrame, av_frame_free> converted(av_frame_alloc());
    converted->width = width_;
    converted->height = height_;
    converted->format = pixel_format_;
    ONSET_RETURN_IF_ERROR(CheckAvCode(av_frame_get_buffer(converted.get(), 0)));
    sws_scale(scaler_.get(), frame_->data, frame_->linesize, 0, height_, converted->data,
              converted->linesize);
    bytes.resize(page_elements() * header.element.size);
    return CheckAvCode(av_image_copy_to_buffer(
        reinterpret_cast<uint8_t*>(bytes.data()), static_cast<int>(bytes.size()), converted->data,
        converted->linesize, pixel_format_, width_, height_, 1));
  }

  fs::path path_;
  Decoder decoder_;
  // The frame before `next_frame_`, which the decoder owns.
  const AVFrame* frame_ = nullptr;
  int64_t next_frame_ = 0;
  int height_ = 0, width_ = 0;
  AVPixelFormat pixel_format_ = AV_PIX_FMT_NONE;
  std::unique_ptr<SwsContext, void (*)(SwsContext*)> scaler_{nullptr, sws_freeContext};
};

}  // namespace

absl::StatusOr<Stacks> OpenVideo(const fs::path& path, const ReadOptions& /*options*/) {
  auto video = std::make_unique<Video>(path);
  ONSET_RETURN_IF_ERROR(video->Open());
  return MakeStackList(std::move(video));
}

}  // namespace onset::files
